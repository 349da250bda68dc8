// Package testdb starts real databases for tests, on loopback and in temporary directories.
package testdb

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/testprog"
)

// Server is a database that runs until the test ends.
type Server struct {
	Addr string
	// Start and Stop restart it with the same data and address.
	Start, Stop func()
}

// URL is the connection string for PostgreSQL or PgBouncer. The application's name
// tells a client's connections apart in pg_stat_activity.
func (s *Server) URL(application string) string {
	return fmt.Sprintf("postgres://test@%s/postgres?sslmode=disable&application_name=%s", s.Addr, application)
}

const nobody = 65534

// unprivileged returns a command line that does not run as root, which these servers refuse.
func unprivileged(t testing.TB, program string, args ...string) []string {
	t.Helper()
	// Debian keeps PostgreSQL's programs off the path.
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program); len(found) > 0 {
		program = found[len(found)-1]
	}
	line := append([]string{testprog.Find(t, program)}, args...)
	if os.Geteuid() != 0 {
		return line
	}
	id := strconv.Itoa(nobody)
	return append([]string{testprog.Find(t, "setpriv"), "--reuid", id, "--regid", id, "--clear-groups"}, line...)
}

// directory is not under t.TempDir, which only its owner may enter.
func directory(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "testdb")
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func run(t testing.TB, dir string, line []string) {
	t.Helper()
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", line, err, output)
	}
}

// await polls for up to a minute.
func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Postgres starts PostgreSQL with settings such as "max_connections=20". Its
// superuser is "test", with no password. Stop is a fast shutdown.
func Postgres(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, dir := &Server{Addr: testprog.FreeAddress(t)}, directory(t)
	run(t, dir, unprivileged(t, "initdb", "--no-sync", "--auth=trust", "--username=test", "--locale=C", "--encoding=UTF8", "-D", dir))
	host, port, _ := net.SplitHostPort(s.Addr)
	args := []string{"-D", dir, "-h", host, "-p", port, "-k", "", "-F"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	pidFile := func() []string {
		text, _ := os.ReadFile(filepath.Join(dir, "postmaster.pid"))
		return strings.Fields(string(text))
	}
	s.Stop = func() {
		if fields := pidFile(); len(fields) > 0 {
			pid, _ := strconv.Atoi(fields[0])
			if process, err := os.FindProcess(pid); err == nil && process.Signal(syscall.SIGINT) == nil {
				await(t, "PostgreSQL to stop", func() bool { return len(pidFile()) == 0 })
			}
		}
	}
	s.Start = func() {
		line := unprivileged(t, "postgres", args...)
		testprog.Serve(t, s.Addr, line[0], line[1:]...)
		t.Cleanup(s.Stop)
		await(t, "PostgreSQL to be ready", func() bool { fields := pidFile(); return len(fields) > 0 && fields[len(fields)-1] == "ready" })
	}
	s.Start()
	return s
}

// PgBouncer starts PgBouncer before a server, with settings such as "pool_mode=transaction".
// The user "test" may also use its console.
func PgBouncer(t testing.TB, postgres *Server, settings ...string) *Server {
	t.Helper()
	s, config := &Server{Addr: testprog.FreeAddress(t)}, filepath.Join(directory(t), "pgbouncer.ini")
	host, port, _ := net.SplitHostPort(s.Addr)
	serverHost, serverPort, _ := net.SplitHostPort(postgres.Addr)
	text := fmt.Sprintf("[databases]\npostgres = host=%s port=%s user=test\n[pgbouncer]\nlisten_addr = %s\nlisten_port = %s\n"+
		"unix_socket_dir =\nauth_type = any\nadmin_users = test\nignore_startup_parameters = extra_float_digits\n%s\n",
		serverHost, serverPort, host, port, strings.Join(settings, "\n"))
	if err := os.WriteFile(config, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	line := unprivileged(t, "pgbouncer", config)
	s.Start = func() { s.Stop = testprog.Serve(t, s.Addr, line[0], line[1:]...) }
	s.Start()
	return s
}

// MariaDB starts MariaDB with no accounts to check, and the database "test". Stop kills it.
func MariaDB(t testing.TB) *Server {
	t.Helper()
	s, dir := &Server{Addr: testprog.FreeAddress(t)}, directory(t)
	common := []string{"--no-defaults", "--datadir=" + dir, "--innodb-log-file-size=8M", "--innodb-buffer-pool-size=16M", "--innodb-flush-log-at-trx-commit=2"}
	run(t, dir, unprivileged(t, "mariadb-install-db", common...))
	host, port, _ := net.SplitHostPort(s.Addr)
	line := unprivileged(t, "mariadbd", append(common, "--bind-address="+host, "--port="+port, "--socket="+filepath.Join(dir, "socket"),
		"--skip-grant-tables", "--skip-name-resolve")...)
	s.Start = func() { s.Stop = testprog.Serve(t, s.Addr, line[0], line[1:]...) }
	s.Start()
	return s
}
