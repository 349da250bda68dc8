package demo

import (
	"fmt"
	"strings"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/fixtures"
)

// Scene is one state of the shop.
type Scene struct {
	Name     string
	Caption  string
	settings func() fixtures.Settings
	// credit and recommendations are the faults of those services.
	credit, recommendations fixtures.Fault
	// oneRecommender is the fault of the last instance of recommendations alone.
	oneRecommender fixtures.Fault
	// workers, if set, is how many the instances of recommendations share.
	workers int
	// rush is how long a surge of customers lasts.
	rush time.Duration
	// remedy is the setting of gateway -> recommendations that resiltop advises, and that the scene waits for.
	remedy string
}

const sizeSetting = "bulkhead.size"

var slow = fixtures.Fault{Latency: 30 * time.Second}

var scenes = []Scene{
	{Name: "healthy", Caption: "All is well in a shop of five real HTTP services.", settings: fixtures.Sound},
	{Name: "cascade", Caption: "credit takes 30 s, and lax settings spread the fault.", settings: fixtures.Lax, credit: slow},
	{Name: "contained", Caption: "credit takes 30 s, and sound settings contain it.", settings: fixtures.Sound, credit: slow},
	{Name: "storm", Caption: "credit fails; 3 layers of 3 attempts send it 27x.", settings: fixtures.Storm, credit: fixtures.Fault{Errors: 1}},
	{Name: "silent", Caption: "recommendations is dead, and a fallback hides it.", settings: fixtures.Sound, recommendations: fixtures.Fault{Drops: 1}},
	{Name: "small-pool", Caption: "A pool of 6 rejects calls to recommendations.", settings: fixtures.SmallPool, remedy: sizeSetting},
	{Name: "bad-instance", Caption: "One of three instances of recommendations takes 250 ms.", settings: fixtures.Sound, oneRecommender: fixtures.Fault{Latency: 250 * time.Millisecond}},
	{Name: "bad-setting", Caption: "A deploy cuts the timeout on recommendations to 20 ms.", settings: fixtures.TightTimeout},
	{
		Name: "overload", Caption: "A rush of 4 s overloads recommendations; retries keep it so.", settings: fixtures.EagerRetries,
		workers: 12, rush: 4 * time.Second, remedy: diagnose.AdaptiveSetting,
	},
}

// SceneNames lists the scenes in the order of the story.
func SceneNames() []string {
	names := make([]string, len(scenes))
	for i, s := range scenes {
		names[i] = s.Name
	}
	return names
}

// FindScene returns the scene of that name.
func FindScene(name string) (Scene, error) {
	for _, s := range scenes {
		if s.Name == name {
			return s, nil
		}
	}
	return Scene{}, fmt.Errorf("there is no scene %q; there are %s", name, strings.Join(SceneNames(), ", "))
}

// NeedsReplicas reports whether the scene needs a shop that is replicated.
func (s Scene) NeedsReplicas() bool {
	return s.oneRecommender != fixtures.Fault{} || s.workers > 0
}

// Stage gives the shop the scene's settings and faults.
func (s Scene) Stage(shop *fixtures.Shop) error {
	err := shop.Apply(s.settings())
	shop.Credit.SetFault(s.credit)
	if s.workers > 0 {
		s.recommendations.Workers = make(fixtures.Workers, s.workers)
	}
	for _, instance := range shop.Recommenders {
		instance.SetFault(s.recommendations)
	}
	shop.SetRush(s.rush)
	if s.oneRecommender != (fixtures.Fault{}) {
		shop.Recommenders[len(shop.Recommenders)-1].SetFault(s.oneRecommender)
	}
	return err
}
