package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadDecodesMarksAndLineEndsAndRefusesLargeOnes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	for _, saved := range []string{"é\n", "é\r", "\xef\xbb\xbfé\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path, 8); err != nil || string(got) != "é\n" {
			t.Errorf("%q read as %q, %v", saved, got, err)
		}
	}
	if _, err := Read(path, 3); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("a file past the limit gave %v", err)
	}
}
