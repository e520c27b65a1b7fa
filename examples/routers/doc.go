// Package routers is code to copy, for an API whose guard stands inside gin or echo, or
// whose clients expect Stripe's errors. Its tests run Middleware with the real chi, gin,
// echo, aws-lambda-go-api-proxy, stripe-go and Tink.
package routers
