package routers

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/lambdaidem/toolkit/lambdaidem"
)

// StripeErrors is a WriteProblem for an API whose clients are built like Stripe's.
func StripeErrors(w http.ResponseWriter, _ lambdaidem.Request, p *lambdaidem.Problem) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Access-Control-Allow-Origin", "https://shop.example.com")
	w.Header().Set("Stripe-Should-Retry", strconv.FormatBool(p.Retry))
	kind := "idempotency_error"
	if p.Status >= http.StatusInternalServerError {
		kind = "api_error"
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"error": map[string]string{"type": kind, "code": p.Code, "message": p.Detail}})
}
