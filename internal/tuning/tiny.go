//go:build executor_tiny

package tuning

// These are described beside their normal values.
const (
	ChunkSlots     = 2
	BackOffSpins   = 0
	Yields         = 0
	PurgeFreely    = 0
	SortedTimers   = 1
	StackHop       = 1 << 2
	FairnessPeriod = 2
	JoinsPerTurn   = 1 << 3
)
