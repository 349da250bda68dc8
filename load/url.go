package load

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// target is a request's URL, taken apart.
type target struct {
	base    *url.URL // scheme, user and host
	address string   // host:port
	path    template // with the query, as typed
	shown   string   // safe for a report
}

func (t *target) isSecure() bool { return strings.HasSuffix(t.base.Scheme, "s") }

func (t *target) isGRPC() bool { return strings.HasPrefix(t.base.Scheme, "grpc") }

func (t *target) protocol(isHTTP2 bool) string {
	switch {
	case t.isGRPC():
		return "gRPC"
	case isHTTP2:
		return "HTTP/2"
	}
	return "HTTP/1.1"
}

var (
	defaultPorts = map[string]string{"http": "80", "https": "443", "grpc": "80", "grpcs": "443"}

	urlParts = regexp.MustCompile(`(?s)^((?:[^/?#]*://)?[^/?#]*)([^#]*)`)
	userInfo = regexp.MustCompile(`(?s)^([^/?#]*://)?[^/?#]*@`)
)

// parseURL gives net/url only the scheme and the host: it would re-encode the
// path and the query.
func (c *compiler) parseURL(text string) (*target, error) {
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(text))
	base, path := parts[1], parts[2]
	shownPath, _, _ := strings.Cut(path, "?")
	t := &target{shown: userInfo.ReplaceAllString(base, "$1") + shownPath}
	if err := t.parse(&c.values, base, path); err != nil {
		return nil, fmt.Errorf("URL %.200q: %w", t.shown, err)
	}
	return t, nil
}

func (t *target) parse(v *values, base, path string) error {
	prefix, err := t.parseBase(v, base)
	if err != nil {
		return err
	}
	if path = prefix + path; !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	if t.path, err = v.parse(path, inPath); err != nil {
		return err
	}
	for _, p := range t.path {
		if strings.ContainsFunc(p.text, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
			return errors.New("it holds a space or control character; write a space as %20")
		}
	}
	return nil
}

// parseBase also returns the start of the path, which a base URL from the
// environment may bring.
func (t *target) parseBase(v *values, text string) (prefix string, err error) {
	known := len(v.fromEnv)
	var user string
	if found := userInfo.FindStringSubmatch(text); found != nil {
		scheme := found[1]
		escaped, err := fixedText(v, strings.TrimSuffix(found[0][len(scheme):], "@"), inUser)
		if err != nil {
			return "", err
		}
		user, text = escaped+"@", scheme+text[len(found[0]):]
		known = len(v.fromEnv)
	}
	if text, err = fixedText(v, text, inText); err != nil {
		return "", err
	}
	parts := urlParts.FindStringSubmatch(text)
	t.base, err = url.Parse(strings.Replace(parts[1], "://", "://"+user, 1))
	if err != nil || defaultPorts[t.base.Scheme] == "" || t.base.Hostname() == "" {
		return "", errors.New("it must begin with http:// or https:// (for gRPC, grpc:// or grpcs://) and a host, as in http://localhost:8080/")
	}
	port := cmp.Or(t.base.Port(), defaultPorts[t.base.Scheme])
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errors.New("the port must be from 1 to 65535")
	}
	if len(v.fromEnv) > known {
		v.fromEnv = append(v.fromEnv, t.base.Hostname())
	}
	t.address = net.JoinHostPort(t.base.Hostname(), port)
	return Literal(strings.TrimSuffix(parts[2], "/")), nil
}

func fixedText(v *values, text string, at place) (string, error) {
	t, err := v.parse(text, at)
	if err != nil {
		return "", err
	}
	if t.uses() != 0 {
		return "", errors.New("only {{env.NAME}} may stand in a user, a password or a host")
	}
	return t[0].text, nil
}
