package dashboard

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/millpond-mq/millpond/dlq"
)

// ids names letters and groups for the page. The names are digests of what
// Redact may hide, so they are keyed: otherwise a guess could be tested against
// them. The key comes from the configuration, so that replicas agree.
type ids struct{ key []byte }

// letter is "uuid.time.digest", since two letters can share a UUID, and even a time.
func (s ids) letter(l dlq.Letter) string {
	about := fmt.Sprintf("%q %q %q", l.Queue, l.Error, l.Message.Metadata)
	return placeOf(l) + "." + s.digest(about, l.Message.Payload)
}

func (s ids) group(l dlq.Letter) string { return s.digest(string(l.Reason)+" "+l.Pattern(), nil) }

// seal makes a token of what a visitor has seen. Its sum, too, could confirm a guess.
func (s ids) seal(seen dlq.Seen) string {
	var block [aes.BlockSize]byte
	binary.BigEndian.PutUint64(block[:], uint64(seen.Count))
	binary.BigEndian.PutUint32(block[8:], seen.Sum)
	s.cipher().Encrypt(block[:], block[:])
	return hex.EncodeToString(block[:])
}

func (s ids) unseal(token string) (*dlq.Seen, error) {
	block, err := hex.DecodeString(token)
	if err != nil || len(block) != aes.BlockSize {
		return nil, errors.New("the request does not say which letters were shown")
	}
	s.cipher().Decrypt(block, block)
	return &dlq.Seen{Count: int(binary.BigEndian.Uint64(block)), Sum: binary.BigEndian.Uint32(block[8:])}, nil
}

func (s ids) cipher() cipher.Block {
	c, _ := aes.NewCipher([]byte(s.digest("seal", nil))) // 24 bytes, which AES takes
	return c
}

func (s ids) digest(text string, data []byte) string {
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(text))
	mac.Write(data)
	return hex.EncodeToString(mac.Sum(nil)[:12])
}

// placeOf is as much of a letter's identity as a dlq.Filter can ask for.
func placeOf(l dlq.Letter) string {
	return fmt.Sprintf("%x.%d", l.Message.UUID, l.LastFailure.UnixNano())
}

func parseLetterID(id string) (uuid, place string, err error) {
	parts := strings.Split(id, ".")
	raw, err := hex.DecodeString(parts[0])
	if err != nil || len(parts) != 3 {
		return "", "", fmt.Errorf("%.80q is not the id of a letter", id)
	}
	return string(raw), parts[0] + "." + parts[1], nil
}
