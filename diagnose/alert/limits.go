package alert

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
)

func checkLimit(e *cause.Edge) *condition {
	if e.Pool.Lowered == 0 {
		return nil
	}
	refused := e.Window.Limited
	share := measure.ShareOfCalls(&e.Window, refused).Or(0)
	s := &condition{
		severity: criticalIf(share >= 0.5), raises: e.Pool.Ongoing && (refused.Or(0) == 0 || refused.Or(0) >= 3 && share >= noticeShare),
		ended:   e.Now.Sub(e.Pool.LastOngoing) > shortHold,
		implies: []string{LoadShed, DependencySlow, OnFallback, BulkheadSaturated},
		message: fmt.Sprintf("the adaptive limit has come %s%s", e.LimitEvidence(), measure.OnSome(e.Pool.Lowered, len(e.Live))),
		action:  fmt.Sprintf("%s cannot take more. Give it capacity, or send it less. The limit rises again by itself, and a bigger pool changes nothing.", e.Target),
	}
	if refused.Or(0) > 0 {
		s.message += ", and refuses " + measure.CallRate(&e.Window, refused)
	}
	return s
}

func checkIncomingLimit(service *cause.Service) *condition {
	server := service.Server
	if server == nil || len(server.Live) == 0 {
		return nil
	}
	s := refusedRequests(&server.Window, server.Window.Overloaded, "requests are refused by its limit on concurrency, which is "+server.LimitEvidence(),
		fmt.Sprintf("%s cannot take more. Give it capacity, or send it less.", service.Name))
	if s != nil {
		s.ended, s.implies = server.Latest.Overloaded.Or(0) == 0 && !server.Lowered(), []string{ServiceFailing, ServiceSlow}
	}
	return s
}
