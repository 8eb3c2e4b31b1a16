// Package tuning holds the sizes and counts that affect speed but not behaviour. The build tag
// executor_tiny shrinks them, so that tests run the rare paths often.
package tuning

// CacheLine keeps the fields on either side of it from sharing a cache line, or the neighbouring
// line that processors fetch with it.
type CacheLine [128]byte
