package httpx

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Public is the scope that anonymous callers share.
const Public = "(public)"

// ErrUnverified is the fault of a server that lets nobody verify its callers.
var ErrUnverified = errors.New("the request has no verified identity, so its key could meet another caller's")

// Scope judges what a scope function returned. If that refused, the error is [NoScope]
// or a [Refusal]. If nobody was verified the fault is the server's: the error is no
// Problem, and ends in fix.
func Scope(scope string, err error, fix string) (string, error) {
	switch {
	case errors.Is(err, ErrUnverified):
		return "", fmt.Errorf("%w: %s", err, fix)
	case err != nil:
		return "", Refuse("Scope", NoScope, err)
	case scope == "":
		return "", NoScope
	}
	return scope, nil
}

// Caller is every identity that was verified before the handler is reached.
type Caller struct {
	IAM, Cognito    string
	Issuer, Subject string // of a token
	Principal       string // from a Lambda authorizer
	Certificate     string // from [PeerCertificate] or [GatewayCertificate]

	// Authorized says that an authorizer admitted the request.
	Authorized bool

	// Where the request was made, and what a Lambda authorizer or a token said of it. They
	// are no part of the scope: see [Caller.Setting].
	Host, Stage string
	Context     map[string]any
	Claims      map[string]string
}

// Scope returns the default scope, or [ErrUnverified].
func (c Caller) Scope() (string, error) {
	if scope := c.String(); scope != "" {
		return scope, nil
	}
	return "", ErrUnverified
}

// signsForAll reports whether the ARN is one that all users have: that of a Cognito
// identity pool's sessions, or of CloudFront's origin access control.
func (c Caller) signsForAll() bool {
	return strings.HasSuffix(c.IAM, "/CognitoIdentityCredentials") || strings.Contains(c.IAM, ":assumed-role/OriginAccessControlRole/")
}

// Role returns the caller without the name of its session, and whether it had one that
// may change.
func (c Caller) Role() (Caller, bool) {
	_, name, _ := strings.Cut(c.IAM, ":assumed-role/")
	_, session, ok := strings.Cut(name, "/")
	if !ok || c.signsForAll() {
		return c, false
	}
	c.IAM = strings.TrimSuffix(c.IAM, "/"+session)
	return c, true
}

// String returns the default scope, or "" if the caller is not known.
func (c Caller) String() string {
	if c.Subject == "" {
		c.Issuer = "" // it alone names nobody
	}
	if c.Cognito == "" && c.signsForAll() { // a function URL passes on no more than the ARN
		return ""
	}
	if c.Authorized && c.IAM+c.Cognito+c.Subject+c.Principal == "" {
		// The authorizer tells apart callers who may all share one certificate.
		return ""
	}
	var scope []byte
	for _, id := range [...]struct{ kind, name string }{
		{"iam", c.IAM}, {"cognito", c.Cognito}, {"iss", c.Issuer}, {"sub", c.Subject}, {"principal", c.Principal}, {"cert", c.Certificate},
	} {
		if id.name != "" {
			scope = strconv.AppendQuoteToASCII(append(scope, " "+id.kind+"="...), id.name)
		}
	}
	return string(scope[min(1, len(scope)):])
}

// PeerCertificate names the holder of a connection's client certificate, or is ""
// unless the server verified one.
func PeerCertificate(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 || len(state.VerifiedChains[0]) == 0 {
		return ""
	}
	return holder(state.VerifiedChains[0][0])
}

// GatewayCertificate names the holder of a certificate that API Gateway verified.
func GatewayCertificate(pemText, issuerDN, subjectDN string) string {
	if block, _ := pem.Decode([]byte(pemText)); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			return holder(cert)
		}
	}
	// API Gateway may accept a certificate that Go does not.
	if subjectDN == "" {
		return ""
	}
	sum := texts("dn", issuerDN, subjectDN)
	return hex.EncodeToString(sum[:])
}

var subjectAltName = asn1.ObjectIdentifier{2, 5, 29, 17}

// holder leaves out the serial number and the public key, so that a retry may
// follow a renewal. Workload certificates differ only in their alternative names.
func holder(cert *x509.Certificate) string {
	var altNames []byte
	for _, e := range cert.Extensions {
		if e.Id.Equal(subjectAltName) {
			altNames = e.Value
		}
	}
	sum := texts("x509", string(cert.RawIssuer), string(cert.RawSubject), string(altNames))
	return hex.EncodeToString(sum[:])
}
