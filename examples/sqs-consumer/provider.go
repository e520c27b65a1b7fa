package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// provider is a client of a made-up payment API. Put your own provider's in its place.
type provider struct{ url string }

// charge returns the charge's ID, or errDeclined.
func (p provider) charge(ctx context.Context, orderID string, cents int) (string, error) {
	return p.post(ctx, "/charges", map[string]any{"order": orderID, "cents": cents})
}

func (p provider) refund(ctx context.Context, chargeID string) error {
	_, err := p.post(ctx, "/refunds", map[string]any{"charge": chargeID})
	return err
}

func (p provider) post(ctx context.Context, path string, fields map[string]any) (id string, err error) {
	if p.url == "" { // so that the template can be tried without a provider
		slog.WarnContext(ctx, "PROVIDER_URL is not set, so no money moves", "path", path)
		return "dry-run", nil
	}
	body, _ := json.Marshal(fields) // text and numbers always encode
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")

	// Each step and undo has a key of its own, the same on every attempt. If we die before
	// the answer is saved, the provider knows the second request for a repeat.
	attempt, _ := lambdaidem.AttemptFrom(ctx)
	request.Header.Set("Idempotency-Key", attempt.Key)

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", lambdaidem.InDoubt(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusPaymentRequired {
		return "", errDeclined
	}
	var created struct{ ID string }
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&created) != nil || created.ID == "" {
		return "", lambdaidem.InDoubt(fmt.Errorf("POST %s: the provider answered %s, with no ID", path, response.Status))
	}
	return created.ID, nil
}
