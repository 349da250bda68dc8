package measure

// MeanInUse is the number of a pool's slots in use, over the window.
func (in *Instance) MeanInUse() float64 {
	if in.Bulkhead == nil {
		return 0
	}
	return in.saturation().Times(in.Bulkhead.Size.Or(0)).Or(0)
}
