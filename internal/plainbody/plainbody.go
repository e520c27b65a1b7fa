// Package plainbody keeps net/http from dropping a connection under a response to the AWS SDK.
package plainbody

import (
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Client hides the WriteTo method of the SDK's request bodies. The SDK closes
// a body once the response begins, and WriteTo then fails with io.EOF. If net/http
// has yet to look for the body's end, it drops the connection under the response.
type Client struct{ aws.HTTPClient }

// Do implements [aws.HTTPClient].
func (c Client) Do(r *http.Request) (*http.Response, error) {
	if _, ok := r.Body.(io.WriterTo); ok && r.Body != http.NoBody {
		plain := *r
		plain.Body = struct{ io.ReadCloser }{r.Body}
		r = &plain
	}
	return c.HTTPClient.Do(r)
}
