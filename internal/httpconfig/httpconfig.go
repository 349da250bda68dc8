// Package httpconfig reads the file of credentials and TLS settings that both
// commands take for metrics sources.
package httpconfig

import (
	"fmt"
	"path/filepath"

	"github.com/prometheus/common/config"

	"github.com/resiltop/resiltop/internal/textfile"
)

// Read reads settings written as in a Prometheus scrape job. The files that
// they name are found beside it. An empty path gives nil.
func Read(path string) (*config.HTTPClientConfig, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, err
	}
	settings, err := config.LoadHTTPConfig(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, textfile.YAMLError(err))
	}
	settings.SetDirectory(filepath.Dir(path))
	return settings, nil
}
