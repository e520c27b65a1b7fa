package httpx

import (
	"slices"
	"testing"
)

func TestHeaderKeepsEverySpellingOfANameInOneOrder(t *testing.T) {
	got := Header(map[string]string{"x-key": "c", "X-KEY": "a", "X-Key": "b"}, nil)
	if !slices.Equal(got["X-Key"], []string{"a", "b", "c"}) || len(got) != 1 {
		t.Errorf("got %v", got)
	}
}
