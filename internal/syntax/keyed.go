package syntax

// Keyed builds the entries of a mapping in linear time.
type Keyed struct {
	Pairs []Pair
	index map[string]int
}

// indexFrom is the size from which a hash map beats a scan.
const indexFrom = 16

func (k *Keyed) find(key string) (int, bool) {
	if len(k.Pairs) < indexFrom {
		for i := range k.Pairs {
			if k.Pairs[i].Key == key {
				return i, true
			}
		}
		return 0, false
	}
	if k.index == nil {
		k.index = make(map[string]int, 2*len(k.Pairs))
	}
	for i := len(k.index); i < len(k.Pairs); i++ {
		k.index[k.Pairs[i].Key] = i
	}
	i, found := k.index[key]
	return i, found
}

// Pair returns the entry for key. Its Value is nil if there is none.
func (k *Keyed) Pair(key string) Pair {
	if i, found := k.find(key); found {
		return k.Pairs[i]
	}
	return Pair{}
}

// Get returns the value under key, or nil.
func (k *Keyed) Get(key string) *Node { return k.Pair(key).Value }

// Set appends pair, or puts it in the place of the entry with its key and reports true.
func (k *Keyed) Set(pair Pair) (replaced bool) {
	i, found := k.find(pair.Key)
	if found {
		k.Pairs[i] = pair
	} else {
		k.Pairs = append(k.Pairs, pair)
	}
	return found
}

// Present returns the entries whose value is not nil, so that setting nil deletes.
func (k *Keyed) Present() []Pair {
	present := make([]Pair, 0, len(k.Pairs))
	for _, pair := range k.Pairs {
		if pair.Value != nil {
			present = append(present, pair)
		}
	}
	return present
}
