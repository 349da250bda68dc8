// Package demo runs the shop under load, and tells a story of faults on it.
package demo

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/fixtures"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

// Traffic is the customers' requests a second.
type Traffic struct{ Browse, Checkout int }

// UsualTraffic is what the shop's sound settings are made for.
var UsualTraffic = Traffic{Browse: 200, Checkout: 50}

// Plan returns the load that this traffic puts on the shop.
func (t Traffic) Plan(shop *fixtures.Shop, d time.Duration) load.Plan {
	return load.Plan{
		Requests: []load.Request{
			{Name: "browse", Weight: float64(t.Browse), URL: shop.Gateway.URL() + "/browse"},
			{
				Name: "checkout", Weight: float64(t.Checkout), Method: http.MethodPost, URL: shop.Gateway.URL() + "/checkout",
				Header: []load.Header{{Name: "Idempotency-Key", Value: "{{uuid}}"}},
			},
		},
		Stages:  []load.Stage{load.Hold(float64(t.Browse+t.Checkout), d)},
		Timeout: time.Minute, // patient customers, as a cascade needs
	}
}

// Demo is the shop, its load, and the means to watch and tune it. The feed and
// the client reach the shop over HTTP, as they would any other service.
type Demo struct {
	Shop   *fixtures.Shop
	Feed   scrape.Feed
	Client *tuning.Client

	stopLoad context.CancelFunc
	loadDone chan error
}

// Start starts a healthy shop, and drives it until Close.
func Start(shopConfig fixtures.Config, feedConfig scrape.Config, traffic Traffic) (*Demo, error) {
	shopConfig.Replicated = true
	shop, err := fixtures.Start(shopConfig)
	if err != nil {
		return nil, err
	}
	d := &Demo{Shop: shop, loadDone: make(chan error, 1)}
	feedConfig.Sources = shop.Sources()
	if d.Client, err = tuning.NewClient(tuning.ClientConfig{Token: shop.Token()}); err == nil {
		d.Feed, err = scrape.Open(feedConfig)
	}
	if err != nil {
		return nil, errors.Join(err, shop.Close())
	}
	var ctx context.Context
	ctx, d.stopLoad = context.WithCancel(context.Background())
	go func() {
		_, err := load.Run(ctx, traffic.Plan(shop, load.Forever))
		d.loadDone <- err
	}()
	return d, nil
}

func (d *Demo) resetGuards(r *diagnose.Report) (err error) {
	for _, row := range r.Dependencies {
		reset := resiladmin.Change{Dependency: row.Dependency, ResetAll: true}
		_, failed := d.Client.Apply(context.Background(), row.PerInstance[0].Source, reset)
		err = errors.Join(err, failed)
	}
	return err
}

// Close stops everything, and waits for it.
func (d *Demo) Close() error {
	d.stopLoad()
	d.Shop.Heal()
	return errors.Join(d.Feed.Close(), <-d.loadDone, d.Shop.Close())
}
