// Package resil guards a service's calls to its dependencies, and exports the
// metrics that resiltop reads.
//
// A [Registry] holds one [Guard] for each dependency. A guard applies its
// [Policy] to every call made with [Do] or [DoOr], always in this order:
//
//	fallback( degrade switch -> rate limit -> deadline -> breaker check -> bulkhead ->
//	          retry[ breaker permit -> attempt timeout -> call ] )
//
// Most programs need no more than those names and package resilhttp. The rest
// can wait until it is needed:
//
//   - Say what a call is: [Idempotent], [Keyed], [Once], [Repeated], [Stream], [Partition], [WithPriority].
//   - Say what an error means: [Ignore], [Permanent], [Blameless], [Guard.Classify]. A guard's own is an [Error].
//   - Fall back: [Default], [LastGood], [Degraded].
//   - Write without a key: [DoOrAsk].
//   - Call several instances: [Cluster].
//   - Limit incoming requests: [Server].
//   - See what guards do: [Guard.State], [Guard.OnStateChange], [WithLog], [WithHook].
//   - Change settings while running: [Guard.SetPolicy], [Registry.AdminHandler], [AllowFaults].
//   - Handle settings as text: [Policy.Set], [Policy.Get], [ParsePolicy].
//   - Adapt another protocol: [Keep], [Begin], [RemoteError], [Server.Admit].
package resil
