package inventory

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/registry"
)

// These bound only the goroutines. The transfers are bounded by --registry-jobs.
const (
	imagesAtOnce = 16
	blobsAtOnce  = 8
)

// CopyOptions say where images are copied from and to.
type CopyOptions struct {
	// Source reads the originals, through its mirrors. Its logins also serve the destination.
	Source      *registry.Client
	Destination Destination
	Platform    registry.Platform
	// Progress is told how many bytes are in place, of a total that may grow. Several goroutines call it.
	Progress func(done, total int64)
}

// Copies is the outcome of a copy.
type Copies struct {
	Destination Destination
	// Copied counts the images that were copied now, and Present those that were there before.
	Copied, Present int
	// Displaced counts the earlier copies whose tags have moved on, and which now have a tag by their digest.
	Displaced int
	// Bytes counts what was read from the sources' layers and configs.
	Bytes    int64
	Rewrites []Rewrite
}

// DestinationError is a failure of the registry that is copied to.
type DestinationError struct{ Err error }

func (e *DestinationError) Error() string { return e.Err.Error() }
func (e *DestinationError) Unwrap() error { return e.Err }

// copier is one call to Copy.
type copier struct {
	CopyOptions
	target *registry.Client
	blobs  *blobStore
}

// job is the copy of one image.
type job struct {
	image *Image
	// source is the original's pin, and repository is the copy's.
	source, repository registry.Reference
	// missingTags holds the tags that the copy must have and does not.
	missingTags []string
	// displaced holds the digests of the earlier copies that have those tags now.
	displaced []string
}

// Copy copies the measured images that the cluster pulls, with their digests unchanged.
// An image's failure is left in its Err, so the only error is that of ctx.
func (v *Inventory) Copy(ctx context.Context, options CopyOptions) (*Copies, error) {
	v.nestsCopies = !options.Destination.Flat
	c := &copier{CopyOptions: options, target: options.Source.Direct()}
	if c.Destination.PlainHTTP {
		c.target.UsePlainHTTP(c.Destination.Host)
	}
	c.blobs = &blobStore{source: c.Source, target: c.target, progress: c.Progress, uploads: map[string]*firstUpload{}}
	var jobs []*job
	for _, image := range v.pulled() {
		if image.Err == nil && !c.Destination.holds(image.Ref) {
			jobs = append(jobs, &job{image: image, source: image.Ref.At(image.Digest), repository: c.Destination.repositoryFor(image.Ref)})
		}
	}
	if err := forEach(ctx, jobs, c.findMissingTags); err != nil {
		return nil, err
	}
	c.expectBlobs(jobs)
	if err := forEach(ctx, jobs, c.copyImage); err != nil {
		return nil, err
	}
	copies := &Copies{Destination: c.Destination, Bytes: c.blobs.read.Load(), Rewrites: v.rewrites(c.Destination)}
	for _, j := range jobs {
		switch {
		case j.image.Err != nil:
		case len(j.missingTags) == 0:
			copies.Present++
		default:
			copies.Copied++
			copies.Displaced += len(j.displaced)
		}
	}
	return copies, nil
}

func (v *Inventory) rewrites(destination Destination) []Rewrite {
	var copied, others []string
	for _, image := range v.pulled() {
		if image.Err == nil && !destination.holds(image.Ref) {
			copied = append(copied, image.pulls()...)
		} else {
			others = append(others, image.pulls()...)
		}
	}
	return rewritesFor(destination, copied, others)
}

// forEach runs a step for each job that has not failed, and leaves its error in the job's image.
func forEach(ctx context.Context, jobs []*job, step func(context.Context, *job) error) error {
	return parallel.Each(jobs, imagesAtOnce, func(_ int, j *job) error {
		if j.image.Err == nil && ctx.Err() == nil {
			j.image.Err = guard.Run(func() error { return step(ctx, j) })
		}
		return ctx.Err()
	})
}

// tags returns the tags that the copy needs: the original's if a task pulls by that, and a pinTag if one pulls by digest.
func (j *job) tags() []string {
	return distinct(j.image.pulls(), func(name string) string {
		ref, _ := registry.ParseReference(name) // every name of an inventory has been parsed before
		if ref.Digest != "" {
			return pinTag(ref.Digest)
		}
		return cmp.Or(ref.Tag, "latest")
	})
}

func (j *job) tagged(tag string) registry.Reference {
	ref := j.repository
	ref.Tag = tag
	return ref
}

// findMissingTags asks the destination what it has of an image. A manifest is
// pushed after all that it refers to, so an interrupted copy does not look whole.
func (c *copier) findMissingTags(ctx context.Context, j *job) error {
	if _, err := registry.ParseReference(j.repository.String()); err != nil {
		return &DestinationError{errors.New("the name of its copy would be longer than 255 characters")}
	}
	top, err := c.Source.Manifest(ctx, j.source)
	if err != nil {
		return err
	}
	for _, tag := range j.tags() {
		found, _, err := c.target.Digest(ctx, j.tagged(tag))
		switch {
		case errors.Is(err, registry.ErrNotFound), errors.Is(err, registry.ErrDenied):
			// Some registries deny a repository that does not exist, so a denial is left to the push to report.
		case err != nil:
			return &DestinationError{err}
		case found == top.Digest:
			continue
		default:
			j.displaced = append(j.displaced, found)
		}
		j.missingTags = append(j.missingTags, tag)
	}
	if len(j.missingTags) > 0 || !top.IsIndex() {
		return nil
	}
	// An earlier copy may have been made for another platform.
	child, err := top.ChildFor(c.Platform)
	if err == nil && !c.has(ctx, j.repository.At(child), child) {
		j.missingTags = j.tags()
	}
	return err
}

// has reports whether ref is known to name digest at the destination.
func (c *copier) has(ctx context.Context, ref registry.Reference, digest string) bool {
	found, _, err := c.target.Digest(ctx, ref)
	return err == nil && found == digest
}

// expectBlobs tells the store where blobs are, or will be. The order is the
// same in each run, so a resumed copy finds the layers of the one before it.
func (c *copier) expectBlobs(jobs []*job) {
	for _, j := range jobs {
		if j.image.Err == nil && len(j.missingTags) == 0 {
			for digest := range j.image.blobs {
				c.blobs.found(digest, j.repository)
			}
		}
	}
	for _, j := range jobs {
		if j.image.Err == nil && len(j.missingTags) > 0 {
			for digest, size := range j.image.blobs {
				c.blobs.expect(registry.Layer{Digest: digest, Size: size}, j.source, j.repository)
			}
		}
	}
}

func (c *copier) copyImage(ctx context.Context, j *job) error {
	if len(j.missingTags) == 0 {
		return nil
	}
	top, err := c.Source.Manifest(ctx, j.source)
	if err != nil {
		return err
	}
	needed, others := splitChildren(top, c.Platform)
	if err := c.copyParts(ctx, j, top, needed); err != nil {
		return err
	}
	if err := c.keepDisplaced(ctx, j); err != nil {
		return err
	}
	err = c.pushManifest(ctx, j.tagged(j.missingTags[0]), top)
	if len(others) > 0 && (errors.Is(err, registry.ErrRefused) || errors.Is(err, registry.ErrNotFound)) {
		// Most registries take an index only with all its entries, and one without them would have another digest.
		if err := c.copyParts(ctx, j, top, others); err != nil {
			return err
		}
		err = c.pushManifest(ctx, j.tagged(j.missingTags[0]), top)
	}
	for _, tag := range j.missingTags[1:] {
		if err == nil {
			err = c.pushManifest(ctx, j.tagged(tag), top)
		}
	}
	return err
}

// keepDisplaced gives a tag of their own to the earlier copies that are about to lose one. An evaluation may be running them.
func (c *copier) keepDisplaced(ctx context.Context, j *job) error {
	for _, digest := range j.displaced {
		earlier, err := c.target.Manifest(ctx, j.repository.At(digest))
		if err != nil {
			return &DestinationError{err}
		}
		if err := c.pushManifest(ctx, j.tagged(pinTag(digest)), earlier); err != nil {
			return err
		}
	}
	return nil
}

// splitChildren divides the digests of an index's entries into those that a node of the platform may ask for, and the rest.
func splitChildren(index *registry.Manifest, platform registry.Platform) (needed, others []string) {
	chosen, _ := index.ChildFor(platform) // an image's own manifest has none
	for _, child := range index.Children {
		if child.Digest == chosen || child.Annotations["vnd.docker.reference.digest"] == chosen {
			needed = append(needed, child.Digest)
		} else {
			others = append(others, child.Digest)
		}
	}
	return needed, others
}

// copyParts copies what a manifest refers to: an image's blobs, or the given entries of an index.
func (c *copier) copyParts(ctx context.Context, j *job, m *registry.Manifest, children []string) error {
	if !m.IsIndex() {
		return c.copyBlobs(ctx, j, m)
	}
	for _, digest := range children {
		if c.has(ctx, j.repository.At(digest), digest) {
			continue
		}
		child, err := c.Source.Manifest(ctx, j.source.At(digest))
		if err != nil {
			return err
		}
		if child.IsIndex() {
			return errors.New("its index holds another index, which cannot be copied")
		}
		if err := c.copyBlobs(ctx, j, child); err != nil {
			return err
		}
		if err := c.pushManifest(ctx, j.repository.At(digest), child); err != nil {
			return err
		}
	}
	return nil
}

// copyBlobs copies an image's config and layers. A failure does not cancel the others, which the next run or another image can use.
func (c *copier) copyBlobs(ctx context.Context, j *job, m *registry.Manifest) error {
	blobs := slices.DeleteFunc(append([]registry.Layer{m.Config}, m.Layers...), registry.Layer.IsForeign)
	return parallel.Each(blobs, blobsAtOnce, func(_ int, blob registry.Layer) error { return c.blobs.put(ctx, blob, j.source, j.repository) })
}

func (c *copier) pushManifest(ctx context.Context, to registry.Reference, m *registry.Manifest) error {
	if err := c.target.PushManifest(ctx, to, m); err != nil {
		return &DestinationError{err}
	}
	return nil
}
