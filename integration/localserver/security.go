package localserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

const rootUser = "root"

// security holds the secrets of one secure deployment.
type security struct {
	dir      string
	password string // of rootUser
}

func (s *security) caFile() string     { return filepath.Join(s.dir, "ca.pem") }
func (s *security) serverFile() string { return filepath.Join(s.dir, "server.pem") }
func (s *security) keyFile() string    { return filepath.Join(s.dir, "members.key") }

func (s *security) args() []string {
	return []string{
		"--keyFile", s.keyFile(),
		"--tlsMode", "requireTLS", "--tlsCertificateKeyFile", s.serverFile(),
		"--tlsCAFile", s.caFile(), "--tlsAllowConnectionsWithoutCertificates",
	}
}

// writeFiles makes the key that members share, and a self-signed certificate
// for loopback that is its own authority.
func (s *security) writeFiles() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "localhost", Organization: []string{"mongocdc"}},
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.ParseIP(loopback)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(0, 2, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	certificatePEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	privatePEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	return errors.Join(
		os.WriteFile(s.caFile(), certificatePEM, 0o600),
		os.WriteFile(s.serverFile(), append(privatePEM, certificatePEM...), 0o600),
		os.WriteFile(s.keyFile(), []byte(rand.Text()), 0o600),
	)
}
