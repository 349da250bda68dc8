package resilyaml_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/resil/resilyaml"
)

func parseProperties(t *testing.T, text string, options ...resilyaml.Option) *resilyaml.File {
	t.Helper()
	file, err := resilyaml.Parse("application.properties", []byte(text), options...)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestPropertiesGiveWhatTheSameYAMLGives(t *testing.T) {
	const text = `# caf` + "\xe9" + `, and a comment does not continue \
spring.application.name = sh\u006fp
=====
logging.path=C:\\logs\\
resilience4j.timelimiter.instances.recommendation.timeoutDuration: ${SLOW:1500ms}
  resilience4j.retry.instances.recommendation.max-attempts 9
resilience4j.retry.instances.recommendation.max-attempts=3` + " \t" + `
resilience4j.retry.instances[recommendation].waitDuration=500ms
resilience4j.retry.instances.recommendation.\
    enableExponentialBackoff=true
! another comment
resilience4j.retry.instances.recommendation.exponentialBackoffMultiplier=2
resilience4j.retry.instances.recommendation.retryExceptions[0]=a.Slow
resilience4j.retry.instances.recommendation.retryExceptions[1]=a.Down
resilience4j.retry.instances.recommendation.ignoreExceptions=a.Declined,\
    a.Invalid
resilience4j.circuitbreaker.instances.recommendation.failureRateThreshold=
resilience4j.circuitbreaker.instances.recommendation.minimumNumberOfCalls=20
resilience4j.circuitbreaker.instances.recommendation.waitDurationInOpenState=10s
resilience4j.circuitbreaker.instances.recommendation.permittedNumberOfCallsInHalfOpenState=5
resilience4j.circuitbreaker.instances.recommendation.slidingWindowSize=30
resilience4j.thread-pool-bulkhead.instances.recommendation.maxThreadPoolSize=40
resilience4j.thread-pool-bulkhead.instances.recommendation.queueCapacity=20\`
	want, _ := parse(t, reference).Policy("recommendation")
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r")} {
		file := parseProperties(t, saved)
		got := file.Guards[0]
		if got.Policy != want || got.Line != 5 || file.Caller != "shop" ||
			!slices.Equal(got.RetryOn, []string{"a.Slow", "a.Down"}) || !slices.Equal(got.NeverRetryOn, []string{"a.Declined", "a.Invalid"}) {
			t.Errorf("%s has %+v", file.Caller, got)
		}
	}
}

func TestWhichProfilesApply(t *testing.T) {
	const size = "resilience4j.bulkhead.instances.db.maxConcurrentCalls="
	const rest = size + "1\n#---\nspring.config.activate.on-profile=dev\n" + size + "2\n" +
		"!---\nspring.config.activate.on-profile=prod\n" + size + "3\n"
	for _, c := range []struct {
		head, variable string
		given          []string
		want           int
	}{
		{want: 1},
		{head: "spring.profiles.default=dev", want: 2},
		{head: "spring.profiles.default=dev", variable: "prod", want: 3},
		{head: "spring.profiles.default=prod\nspring.profiles.active=dev", want: 2},
		{head: "spring.profiles.default=prod", given: []string{"other"}, want: 1},
		{head: "spring.profiles.active[0]=dev\nspring.profiles.active[1]=other", want: 2},
		{head: "spring.profiles.default=prod\nspring.profiles.include=dev", want: 2},
		{head: "spring.profiles.group.eu=live\nspring.profiles.group.live=eu,prod", given: []string{"eu"}, want: 3},
	} {
		t.Setenv("SPRING_PROFILES_DEFAULT", c.variable)
		if got := parseProperties(t, c.head+"\n"+rest, resilyaml.Profiles(c.given...)).Guards[0].Policy.Bulkhead.Size; got != c.want {
			t.Errorf("%+v gave %d", c, got)
		}
	}
	inYAML := "spring.profiles.default: dev\n---\nspring.config.activate.on-profile: dev\n" + strings.Replace(size, "=", ": 2", 1)
	wantPolicy(t, parse(t, inYAML), "db", "bulkhead.size=2")
}

func TestASeparatorNextToACommentIsAComment(t *testing.T) {
	for between, separates := range map[string]bool{
		"#---": true, "# prod\n\n#--- ": true, "# prod\n!---": true,
		"# prod\n#---": false, "#---\n# prod": false, " #---": false, "#----": false,
	} {
		text := "resilience4j.bulkhead.instances.db.maxConcurrentCalls=1\n" + between + "\nspring.config.activate.on-profile=prod\n"
		if _, err := resilyaml.Parse("a.properties", []byte(text)); (err == nil) != separates {
			t.Errorf("with %q: %v", between, err)
		}
	}
}

func TestABadPropertiesFileNamesItsLine(t *testing.T) {
	const key = "resilience4j.retry.instances.pay."
	for line, want := range map[string]string{
		"":                               "1: no key begins with resilience4j",
		key + "maxAtempts=3":             `3: resilience4j.retry.instances.pay.maxAtempts: unknown key "maxAtempts"; did you mean`,
		key + "maxAttempts=3 # a few":    `3: resilience4j.retry.instances.pay.maxAttempts: want a whole number`,
		"\u00a0" + key + "maxAttempts=3": "3: the key has the invisible character U+00A0",
		`path=C:\users`:                  "3: not a valid property",
		"spring.application.name=\xe9\n" + key + "maxAttempts=3": "3: spring.application.name is not valid UTF-8",
	} {
		if _, err := resilyaml.Parse("a.properties", []byte("a=1,\\\n 2\n"+line)); !strings.Contains(fmt.Sprint(err), "a.properties:"+want) {
			t.Errorf("%q gave %v, want %q", line, err, want)
		}
	}
}
