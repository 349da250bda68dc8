package load

import (
	"cmp"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
)

// cookieURL is what decides which cookies a request gets and may set.
type cookieURL struct {
	scheme, host string
	path         template
}

// newCookieURL goes by the Host header, as curl does. It returns nil for gRPC.
func newCookieURL(r *Request, out *compiled) *cookieURL {
	if out.rpc != nil {
		return nil
	}
	host, _ := r.headerValue("Host")
	if strings.Contains(host, "{{") {
		host = ""
	}
	u := &cookieURL{out.base.Scheme, cmp.Or(host, out.base.Host), out.path}
	// Browsers and curl send Secure cookies to their own machine without TLS.
	if name := out.base.Hostname(); name == "localhost" || net.ParseIP(name).IsLoopback() {
		u.scheme = "https"
	}
	return u
}

func (u *cookieURL) of(j *job) *url.URL {
	path, _, _ := strings.Cut(string(u.path.render(nil, j)), "?")
	return &url.URL{Scheme: u.scheme, Host: u.host, Path: path}
}

// sendCookies adds the jar's cookies to any Cookie header that the request has.
func (r *compiled) sendCookies(u *cookieURL) {
	i := slices.IndexFunc(r.header, func(h headerTemplate) bool { return strings.EqualFold(h.name, "Cookie") })
	if i < 0 {
		r.header = append(r.header, headerTemplate{name: "Cookie", value: template{{kind: cookieValue, cookieURL: u}}, optional: true})
	} else {
		r.header[i].value = append(r.header[i].value, part{kind: cookieValue, cookieURL: u, text: "; "})
	}
}

// appendCookies puts the separator before the first cookie.
func appendCookies(to []byte, separator string, u *cookieURL, j *job) []byte {
	var held *cookiejar.Jar
	switch {
	case j.flow != nil && j.flow.cookies.sets != nil:
		held = j.flow.cookies.over(j.session)
	case j.session != nil:
		held = j.session.cookies.held
	}
	if held == nil {
		return to
	}
	for _, cookie := range held.Cookies(u.of(j)) {
		to = append(append(append(to, separator...), cookie.Name...), '=')
		if separator = "; "; cookie.Quoted {
			to = append(append(append(to, '"'), cookie.Value...), '"')
		} else {
			to = append(to, cookie.Value...)
		}
	}
	return to
}

// jar holds the cookies that a flow or a login was given. It costs nothing
// until the first one comes.
type jar struct {
	sets []cookieSet
	// held has the cookies of the login's session, which is under, with those of sets on top.
	held  *cookiejar.Jar
	under *session
}

type cookieSet struct {
	from    *url.URL
	cookies []*http.Cookie
}

func (c *jar) take(u *cookieURL, j *job, cookies []*http.Cookie) {
	if len(cookies) > 0 {
		set := cookieSet{u.of(j), cookies}
		c.over(j.session).SetCookies(set.from, set.cookies)
		c.sets = append(c.sets, set)
	}
}

// over lays the jar's cookies over a login's, and again once that is renewed.
func (c *jar) over(s *session) *cookiejar.Jar {
	if c.held != nil && c.under == s {
		return c.held
	}
	c.held, _ = cookiejar.New(nil) // it cannot fail
	sets := c.sets
	if c.under = s; s != nil {
		sets = slices.Concat(s.cookies.sets, sets)
	}
	for _, set := range sets {
		c.held.SetCookies(set.from, set.cookies)
	}
	return c.held
}
