package proof

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// allowed is the share that a size of at least the minimum may reject: twice
// its target, which is about one slot's difference.
const allowed = 2 * sizing.DefaultRejections

// Verdict says whether the sizes tried, from the minimum up, held.
type Verdict string

// The verdicts.
const (
	Held   Verdict = "held"
	Failed Verdict = "failed"
	// Unproven means that the trials could not tell.
	Unproven Verdict = "unproven"
)

// Result is what a proof measured.
type Result struct {
	diagnose.Edge
	// Rate is that of the load, in requests a second.
	Rate      float64       `json:"rate"`
	Instances int           `json:"instances"`
	Sizing    *sizing.Sizes `json:"sizing"`
	// Queue is the length of the queue, which the trials leave as it is.
	Queue  int     `json:"queue"`
	Trials []Trial `json:"trials"`

	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	// Undelivered says why some load did not go out; empty when all did.
	Undelivered string `json:"undelivered,omitempty"`
	Interrupted bool   `json:"interrupted"`
}

// judge goes by the sizes from the minimum up. The smallest speaks for them,
// unless one of them failed.
func (r *Result) judge() {
	minimum := int(r.Sizing.Minimum.Or(0))
	r.Verdict, r.Message = Unproven, fmt.Sprintf("No size from the minimum of %d up was measured.", minimum)
	for _, t := range r.Trials {
		if t.Size >= minimum && r.Verdict != Failed {
			r.Verdict, r.Message = t.judge(r.Sizing.Burstiness.Or(1))
		}
	}
	switch {
	case r.Verdict != Held:
	case r.Undelivered != "":
		r.Verdict, r.Message = Unproven, "The load was not delivered: "+r.Undelivered
	case r.Interrupted:
		r.Verdict, r.Message = Unproven, "Interrupted. "+r.Message
	}
}

func (t Trial) judge(burstiness float64) (Verdict, string) {
	said := fmt.Sprintf("A pool of %d rejected %s of %s (%s)", t.Size, show.Number(float64(t.Rejected)), show.Count(int(t.Calls), "call"), show.Percent(t.Rejections.Or(0)))
	limit := allowed * float64(t.Calls)
	// Rejections come in runs, so their count varies more than chance alone says.
	run := 3 + burstiness
	switch rejected := float64(t.Rejected); {
	case t.Spoiled != "":
		return Unproven, fmt.Sprintf("The trial of %d shows nothing, as %s.", t.Size, t.Spoiled)
	case rejected > limit+2*math.Sqrt(limit*run)+run:
		return Failed, fmt.Sprintf("%s, well over %s. Compare its mean slot time with the one that was sized from.", said, show.Percent(allowed))
	case rejected > limit || limit < 2:
		return Unproven, said + ", which is too few to tell. Use a longer --step."
	}
	said = fmt.Sprintf("%s, within %s.", said, show.Percent(allowed))
	if waits, queues := t.Waits.Get(); queues {
		said += fmt.Sprintf(" %s waited in the queue.", show.Percent(waits))
	}
	return Held, said
}

// WriteText writes the result for a person to read.
func (r *Result) WriteText(w io.Writer) error {
	var out bytes.Buffer
	fmt.Fprintf(&out, "%s under %s, on %s\n", show.Text(r.String()), show.Rate(r.Rate), show.Count(r.Instances, "instance"))
	for _, line := range r.Sizing.Arithmetic {
		fmt.Fprintln(&out, "  "+line)
	}
	remarks := append([]string(nil), r.Sizing.Notes...)
	if r.Queue > 0 {
		remarks = append(remarks, fmt.Sprintf("The predictions allow for the guard's queue of %d.", r.Queue))
	}

	for _, t := range r.Trials {
		if t.Spoiled != "" {
			remarks = append(remarks, fmt.Sprintf("While the size was %d, %s.", t.Size, t.Spoiled))
		}
	}
	out.WriteString("\n")
	r.writeTable(&out)

	out.WriteString("\n")
	for _, remark := range append(remarks, strings.ToUpper(string(r.Verdict))+": "+r.Message) {
		fmt.Fprintln(&out, ansi.Wordwrap(show.Text(remark), 78, ""))
	}
	_, err := out.WriteTo(w)
	return err
}
