package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/textfile"
	"github.com/resiltop/resiltop/load"
)

const maxPEM = 4 << 20

type connectionFlags struct {
	connections           int
	timeout               time.Duration
	noKeepAlive, insecure bool
	ca, cert, key         string
	resolve               []string
	protocol              protocolFlags
}

func (f *connectionFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVarP(&f.connections, "connections", "c", 0,
		fmt.Sprintf("the most connections to a host (default %d, or %d with --rate max)", load.DefaultConnections, load.DefaultClosedLoopConnections))
	flags.DurationVar(&f.timeout, "timeout", load.DefaultTimeout, "give up this long after a request was due")
	flags.BoolVar(&f.noKeepAlive, "disable-keepalive", false, "open a connection for each request")
	flags.StringArrayVar(&f.resolve, "resolve", nil, "use these addresses, as `HOST:PORT:ADDRESS[,ADDRESS]`; repeatable")
	flags.BoolVarP(&f.insecure, "insecure", "k", false, "do not verify the server's certificate")
	flags.StringVar(&f.ca, "cacert", "", "trust the authorities in this PEM `FILE`")
	flags.StringVar(&f.cert, "cert", "", "the client certificate's PEM `FILE`")
	flags.StringVar(&f.key, "key", "", "its key's PEM `FILE`, if that is another")
	f.protocol.add(cmd)
}

func (f *connectionFlags) apply(cmd *cobra.Command, plan *load.Plan) (err error) {
	given := cmd.Flags().Changed
	if given("connections") {
		if plan.Connections = f.connections; f.connections <= 0 {
			return fmt.Errorf("--connections is %d; use 1 or more", f.connections)
		}
	}
	if given("timeout") {
		if plan.Timeout = f.timeout; f.timeout <= 0 {
			return fmt.Errorf("--timeout is %s; use one such as 5s", f.timeout)
		}
	}
	if given("disable-keepalive") {
		plan.NoKeepAlive = f.noKeepAlive
	}
	if plan.Resolve, err = parseResolve(f.resolve); err != nil {
		return err
	}
	plan.TLS = &tls.Config{InsecureSkipVerify: f.insecure}
	if plan.TLS.RootCAs, err = f.authorities(); err != nil {
		return fmt.Errorf("--cacert: %w", err)
	}
	if plan.TLS.Certificates, err = f.certificates(); err != nil {
		return fmt.Errorf("--cert and --key: %w", err)
	}
	return f.protocol.apply(cmd, plan)
}

func parseResolve(entries []string) (map[string][]netip.Addr, error) {
	all := map[string][]netip.Addr{}
	for _, entry := range entries {
		host, rest, _ := strings.Cut(strings.ToLower(entry), ":")
		port, list, _ := strings.Cut(rest, ":")
		for text := range strings.SplitSeq(list, ",") {
			addr, err := netip.ParseAddr(strings.Trim(text, "[] "))
			if err != nil {
				return nil, fmt.Errorf("--resolve is %q; write it as shop.test:443:127.0.0.1", entry)
			}
			all[host+":"+port] = append(all[host+":"+port], addr)
		}
	}
	return all, nil
}

func (f *connectionFlags) authorities() (*x509.CertPool, error) {
	if f.ca == "" {
		return nil, nil
	}
	text, err := textfile.Read(f.ca, maxPEM)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", f.ca)
	}
	return pool, nil
}

func (f *connectionFlags) certificates() ([]tls.Certificate, error) {
	if f.cert == "" && f.key != "" {
		return nil, errors.New("there is a key but no certificate")
	}
	if f.cert == "" {
		return nil, nil
	}
	cert, err := textfile.Read(f.cert, maxPEM)
	if err != nil {
		return nil, err
	}
	key, err := textfile.Read(cmp.Or(f.key, f.cert), maxPEM)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	return []tls.Certificate{pair}, err
}
