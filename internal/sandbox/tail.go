package sandbox

// Tail keeps the last MaxOutput bytes that are written to it.
type Tail struct{ kept []byte }

func (t *Tail) Write(more []byte) (int, error) {
	t.kept = append(t.kept, more...)
	if len(t.kept) > 2*MaxOutput {
		t.kept = append(t.kept[:0], t.Bytes()...)
	}
	return len(more), nil
}

// Bytes returns what is kept. It holds until the next write.
func (t *Tail) Bytes() []byte { return t.kept[max(len(t.kept)-MaxOutput, 0):] }
