package demo

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// Pace says how long the parts of the story last.
type Pace struct {
	Scene time.Duration
	// Tuning is how long a scene with a remedy waits for it to be applied.
	Tuning time.Duration
}

// longestRecovery bounds the wait for one scene's alerts to clear before the next.
const longestRecovery = 15 * time.Second

type phase int

const (
	recovering phase = iota // healed, and waiting for the last scene's alerts to clear
	playing
	tuned // the remedy has been applied
)

// Story moves the shop from scene to scene as the reports come, and takes its
// time from them. It is safe for concurrent use.
type Story struct {
	demo *Demo
	pace Pace

	mu     sync.Mutex
	scene  int
	phase  phase
	lasted time.Duration // of the phase
	picked bool          // the user chose this scene, so it stays
	last   *diagnose.Report
	err    error
}

// NewStory returns a story at its first scene.
func NewStory(d *Demo, pace Pace) *Story {
	return &Story{demo: d, pace: pace, phase: playing, last: new(diagnose.Report)}
}

// Scenes names the scenes.
func (s *Story) Scenes() []string { return SceneNames() }

// Current gives the scene, and one line about it.
func (s *Story) Current() (scene int, caption string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scene, s.caption()
}

func (s *Story) caption() string {
	scene := scenes[s.scene]
	switch {
	case s.err != nil:
		return "The demo broke: " + s.err.Error()
	case s.phase == recovering:
		return "Next: " + scene.Name + ", once the shop has recovered."
	case scene.remedy == "":
		return scene.Caption
	case !s.remedied() && scene.remedy == sizeSetting:
		return scene.Caption + " Press a to apply the size."
	case !s.remedied() && adviceOn(s.tunedRow(), scene.remedy):
		return scene.Caption + " Press a."
	case !s.remedied():
		return scene.Caption
	}
	pool := s.tunedRow().Bulkhead
	caption := "The pool now has " + show.Number(pool.Size.Or(0)) + " slots, with no restart."
	if scene.remedy != sizeSetting {
		caption = "The pool now adapts: its limit is " + pool.Limit.Show(show.Number) + " of " + pool.Size.Show(show.Number) + "."
	}
	if rate, ok := pool.RejectRate.Get(); ok {
		caption += " Rejected: " + show.Rate(rate)
	}
	return caption
}

// Play goes to a scene and stays there. The first scene starts the story again.
func (s *Story) Play(scene int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.picked = scene != 0
	s.recoverFor(scene)
}

// Observe moves the story on when the report says that it is time.
func (s *Story) Observe(r *diagnose.Report) {
	var err error
	if s.isRecovering() {
		// The user's overrides would keep their alerts up, and change the next scene.
		err = s.demo.resetGuards(r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = errors.Join(s.err, err)
	if !s.last.At.IsZero() {
		s.lasted += r.At.Sub(s.last.At)
	}
	s.last = r
	waits := s.phase == playing && scenes[s.scene].remedy != ""
	switch {
	case s.phase == recovering:
		if len(r.Alerts) == 0 || s.lasted > longestRecovery {
			s.enter(playing)
			s.err = errors.Join(s.err, scenes[s.scene].Stage(s.demo.Shop))
		}
	case waits && s.remedied():
		s.enter(tuned)
	case s.picked:
	case waits && s.lasted >= s.pace.Tuning, !waits && s.lasted >= s.pace.Scene+3*scenes[s.scene].rush:
		s.recoverFor((s.scene + 1) % len(scenes))
	}
}

// Err returns what has gone wrong in staging the scenes.
func (s *Story) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Story) isRecovering() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.phase == recovering
}

func (s *Story) enter(p phase) { s.phase, s.lasted = p, 0 }

func (s *Story) recoverFor(scene int) {
	s.scene = scene
	s.enter(recovering)
	s.err = errors.Join(s.err, scenes[0].Stage(s.demo.Shop))
}

// tunedRow returns the row that the remedies are for.
func (s *Story) tunedRow() *diagnose.Dependency {
	i := slices.IndexFunc(s.last.Dependencies, func(d diagnose.Dependency) bool {
		return d.Dependency == s.demo.Shop.Recommendations.Name()
	})
	if i < 0 {
		return nil
	}
	return &s.last.Dependencies[i]
}

func (s *Story) remedied() bool {
	row := s.tunedRow()
	// The report that began the phase was read before the guards were reset.
	if row == nil || row.Bulkhead == nil || s.phase == playing && s.lasted == 0 {
		return false
	}
	return slices.ContainsFunc(row.PerInstance[0].Settings, func(setting diagnose.Setting) bool {
		return setting.Overridden && setting.Name == scenes[s.scene].remedy
	})
}

func adviceOn(row *diagnose.Dependency, setting string) bool {
	return row != nil && slices.ContainsFunc(row.Advice, func(a sizing.Advice) bool { return a.Setting == setting })
}
