// Package alerttest has receivers on loopback for tests: a webhook, and a push service together with the browser behind it.
package alerttest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"operator/store"
)

// Secret is what Call.Verified expects a webhook to be signed with.
const Secret = "whsec_c2lnbi13aXRoLXRoaXMtaW4tdGVzdHMtb25seQ=="

// Hang is the Status of a receiver that never answers.
const Hang = -1

// Receiver records what is posted to it.
type Receiver struct {
	URL, Host string
	// Status is what it answers with, or 0 for success. With 400 it asks for a long wait.
	Status atomic.Int32

	tb    testing.TB
	calls chan Call
	key   *ecdh.PrivateKey
	auth  []byte
}

// Call is one request.
type Call struct {
	Header http.Header
	Body   []byte
	to     *Receiver
}

// New starts a Receiver. Its URL has a path that stands for a secret one.
func New(tb testing.TB) *Receiver {
	r := &Receiver{tb: tb, calls: make(chan Call, 1000), auth: []byte(rand.Text()[:16])}
	r.key = must(ecdh.P256().GenerateKey(rand.Reader))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		status := int(r.Status.Load())
		r.calls <- Call{req.Header, body, r}
		if status == Hang {
			<-req.Context().Done()
		} else if status != 0 {
			w.Header().Set("Location", "/elsewhere")
			if status == http.StatusBadRequest {
				w.Header().Set("Retry-After", "600")
			}
			http.Error(w, "no such "+req.URL.Path, status)
		}
	}))
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.URL, r.Host = server.URL+"/hush-hush", server.Listener.Addr().String()
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Next waits for a call.
func (r *Receiver) Next() (call Call) {
	r.tb.Helper()
	select {
	case call = <-r.calls:
	case <-time.After(time.Minute):
		r.tb.Fatal("no alert arrived")
	}
	return call
}

// Unread counts the calls that Next has not returned.
func (r *Receiver) Unread() int { return len(r.calls) }

// Subscription is what a browser would give for this push service.
func (r *Receiver) Subscription() store.Subscription {
	return store.Subscription{Endpoint: r.URL, P256dh: base64.RawURLEncoding.EncodeToString(r.key.PublicKey().Bytes()), Auth: base64.RawURLEncoding.EncodeToString(r.auth)}
}

// Message is a webhook's JSON.
type Message struct {
	Type string
	Data map[string]string
}

// Verified checks a webhook's signature, and returns its JSON.
func (c Call) Verified() (m Message) {
	c.to.tb.Helper()
	err := must(webhooks.NewWebhook(Secret)).Verify(c.Body, c.Header)
	if err == nil {
		err = json.Unmarshal(c.Body, &m)
	}
	if err != nil {
		c.to.tb.Fatalf("%v: %s", err, c.Body)
	}
	return m
}

// Push is what a service worker is handed.
type Push struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Body  string `json:"body"`
	Path  string `json:"path"`
	Tag   string `json:"tag"`
}

// Decrypted checks that a push is signed for this service with pushKey (RFC 8292), and opens it (RFC 8291).
func (c Call) Decrypted(pushKey string) (p Push) {
	r := c.to
	r.tb.Helper()
	decode := func(text string) []byte { return must(base64.RawURLEncoding.DecodeString(text)) }
	token, named, _ := strings.Cut(strings.TrimPrefix(c.Header.Get("Authorization"), "vapid t="), ", k=")
	parts := strings.Split(token, ".")
	digest, signature := sha256.Sum256([]byte(parts[0]+"."+parts[1])), decode(parts[2])
	signer := must(ecdsa.ParseUncompressedPublicKey(elliptic.P256(), decode(pushKey)))
	if named != pushKey || !ecdsa.Verify(signer, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:])) ||
		!bytes.Contains(decode(parts[1]), []byte(`"aud":"http://`+r.Host+`"`)) {
		r.tb.Fatalf("the push is not signed for %s by %s: %s", r.Host, pushKey, token)
	}

	salt, theirs, sealed := c.Body[:16], c.Body[21:86], c.Body[86:]
	shared := must(r.key.ECDH(must(ecdh.P256().NewPublicKey(theirs))))
	secret := must(hkdf.Key(sha256.New, shared, r.auth, "WebPush: info\x00"+string(r.key.PublicKey().Bytes())+string(theirs), 32))
	key := must(hkdf.Key(sha256.New, secret, salt, "Content-Encoding: aes128gcm\x00", 16))
	nonce := must(hkdf.Key(sha256.New, secret, salt, "Content-Encoding: nonce\x00", 12))
	plain, err := must(cipher.NewGCM(must(aes.NewCipher(key)))).Open(nil, nonce, sealed, nil)
	if err == nil {
		err = json.Unmarshal(bytes.TrimRight(plain, "\x00\x02"), &p)
	}
	if err != nil {
		r.tb.Fatalf("cannot open the push: %v", err)
	}
	return p
}
