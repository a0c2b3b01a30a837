package trial

import (
	"context"
	"fmt"
	"io"
	"path"
)

const (
	// serviceLog is a process's output in its sandbox, and serviceLogEnd a copy of the end of a long one.
	serviceLog    = "log"
	serviceLogEnd = "log-end"
)

// keepServiceLog keeps the output of a sandbox's process, if it has one. No verdict depends on it.
// The process may still be printing without pause, so only the two ends of a long log are downloaded.
func (p *play) keepServiceLog(ctx context.Context, b *box) {
	if p.logs == nil || b == nil || b.service == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, teardownTimeout)
	defer cancel()
	spool, err := newSpool()
	if err != nil {
		return
	}
	defer spool.Close()

	// Each end is fetched with a margin, in which the cleaner sees the rest of a secret that the cut splits.
	margin := int64(p.clean.longest + 1)
	end := keptEnd + margin
	size := p.downloadStart(ctx, b, serviceLog, spool, 2*end)
	var content io.Reader = io.NewSectionReader(spool, 0, size)
	omit := middleOf(size)
	if size == 2*end {
		// If this fails there is no end to download, and the start is kept alone.
		_, _ = b.asRoot(ctx, fmt.Sprintf("tail -c %d %s >%s", end, quote(b.ownFile(serviceLog)), quote(b.ownFile(serviceLogEnd))))
		endSize := p.downloadStart(ctx, b, serviceLogEnd, spool, end)
		content = io.MultiReader(io.NewSectionReader(spool, 0, end), io.NewSectionReader(spool, size, endSize))
		omit.note = "\n[the middle is left out]\n"
	}
	_ = p.logs.keep(p.clean, path.Join("services", b.def.Name+".log"), content, omit, io.Discard)
}

// downloadStart copies no more than limit bytes of one of our own files, and returns how many came.
func (p *play) downloadStart(ctx context.Context, b *box, name string, to io.Writer, limit int64) int64 {
	download, err := b.Download(ctx, b.ownFile(name))
	if err != nil {
		return 0
	}
	defer download.Close()
	size, _ := io.CopyN(to, p.downloads.limit(download), limit) // what came is worth keeping
	return size
}
