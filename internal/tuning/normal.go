//go:build !executor_tiny

package tuning

const (
	// ChunkSlots is how many queued tasks fill a 4 KiB allocation.
	ChunkSlots = 101
	// BackOffSpins is the length of a pause between attempts at a contended queue, before it is doubled.
	BackOffSpins = 256
	// Yields is how often a worker with nothing to do yields its processor before it sleeps.
	Yields = 1
	// PurgeFreely is the queue length up to which a withdrawn task is cut out at once.
	PurgeFreely = 16
	// SortedTimers is how many items a delay queue keeps sorted before it puts the rest in a wheel.
	SortedTimers = 64
	// StackHop is how deep stages or joins nest on one goroutine before they move to a new one.
	StackHop = 1 << 12
	// FairnessPeriod is how many of its own forks a worker runs between looks at older work.
	FairnessPeriod = 61
	// JoinsPerTurn is how many joins one task makes before waiting outside work gets a worker.
	JoinsPerTurn = 1 << 16
)
