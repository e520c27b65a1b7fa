// Package squeeze compresses stored data, with Zstandard. Its codecs are made on
// first use, which a function with small results never reaches.
package squeeze

import (
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Max bounds what damaged data can make us allocate. It holds the largest record.
const Max = store.MaxData + 1<<20

var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		// Fixed, valid options cannot fail. A record has a checksum of its own.
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(Max))
		return d
	})
)

// Compress appends the compressed form of data to b.
func Compress(b, data []byte) []byte { return encoder().EncodeAll(data, b) }

// Decompress undoes [Compress].
func Decompress(data []byte) ([]byte, error) { return decoder().DecodeAll(data, nil) }
