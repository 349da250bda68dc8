package main

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 16000; }
http {
	access_log off;
	keepalive_requests 1000000000;
	client_body_temp_path tmp;
	proxy_temp_path tmp;
	fastcgi_temp_path tmp;
	uwsgi_temp_path tmp;
	scgi_temp_path tmp;
	server {
		listen %s backlog=4096;
		listen %s http2;
		listen %s http2 ssl;
		ssl_certificate tls.pem;
		ssl_certificate_key tls.pem;
		ssl_protocols TLSv1.2 TLSv1.3;
		location / { return 200 "hello\n"; }
		location = /order { default_type application/json; return 200 '%s'; }
		location = /status { stub_status; }
	}
}`

// order is 1 kB of JSON.
var order = `{"id":9007199254740993,"customer":{"name":"Ann Example","email":"ann@example.com"},"items":[` +
	strings.Repeat(`{"sku":"A-1001","title":"A plain mug","quantity":2,"price":12.5,"tags":["home","gift"]},`, 10) + `{}],"total":250.0,"state":"paid"}`

// nginx is one process on the second core.
type nginx struct {
	url, http2URL, secureURL string
	cmd                      *exec.Cmd
	asked                    int // for its count
}

func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses, nil
}

// certificate is httptest's, with its key.
func certificate() []byte {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey) // it is RSA
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
}

func startNginx(dir string) (*nginx, error) {
	at, err := freeAddresses(3)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "nginx.conf")
	if err := errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, nginxConfig, at[0], at[1], at[2], order), 0o600),
		os.WriteFile(filepath.Join(dir, "tls.pem"), certificate(), 0o600),
	); err != nil {
		return nil, err
	}
	n := &nginx{url: "http://" + at[0] + "/", http2URL: "http://" + at[1] + "/", secureURL: "https://" + at[2] + "/"}
	n.cmd = exec.Command("taskset", "-c", "1", "nginx", "-p", dir, "-c", config, "-e", "stderr")
	n.cmd.Stderr = os.Stderr
	if err := n.cmd.Start(); err != nil {
		return nil, err
	}
	for range 100 {
		if _, err = n.requests(); err == nil {
			return n, nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	n.stop()
	return nil, fmt.Errorf("nginx did not start: %w", err)
}

// requests is how many nginx has taken, without those that asked.
func (n *nginx) requests() (int, error) {
	answer, err := http.Get(n.url + "status")
	if err != nil {
		return 0, err
	}
	defer answer.Body.Close()
	page, err := io.ReadAll(answer.Body)
	if err != nil {
		return 0, err
	}
	const position = 9 // after "Active connections: N server accepts handled requests N N"
	if words := strings.Fields(string(page)); len(words) > position {
		all, err := strconv.Atoi(words[position])
		n.asked++
		return all - n.asked, err
	}
	return 0, fmt.Errorf("nginx's status page is %q", page)
}

func (n *nginx) stop() {
	_ = n.cmd.Process.Kill()
	_ = n.cmd.Wait()
}
