// Package inventory lists the images that a dataset pulls or builds on, with
// their sizes, and copies those that the cluster pulls to another registry.
package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/registry"
)

// maxMeasured bounds the images that wait for registries at once. Each registry has a lower limit of its own.
const maxMeasured = 1024

// Role says what a task uses an image for.
type Role string

// The roles.
const (
	Main     Role = "main"
	Sidecar  Role = "sidecar"
	Verifier Role = "verifier"
	// Helper is the image with which Gym prepares a group's volumes.
	Helper Role = "helper"
	// Base is what a build starts from. The builder pulls it, and the cluster does not.
	Base Role = "base"
)

// Use is one use of an image by a task.
type Use struct {
	Task string
	Role Role
	// Name is the reference as it is written, and Ref is the same parsed.
	Name string
	Ref  registry.Reference
	// ByPin is set if Gym records the image, and so has the cluster pull it by digest.
	ByPin bool
	// Pin is repository@digest as the record has it, or empty.
	Pin string
}

// Image is one image under one name. A tag that has moved is two images if some tasks pull it and others its pin.
type Image struct {
	Ref registry.Reference
	// Digest is empty if it is not on record and the registry did not say.
	Digest string
	// Err is why the image could not be measured or copied, or nil.
	Err error

	uses []Use
	// blobs holds the size of the config and of each layer by digest. It is nil until the image is measured.
	blobs map[string]int64
}

// Reference returns the image's name in full.
func (i *Image) Reference() string { return i.Ref.Full() }

// Bytes returns the compressed size of the image for the sandboxes' platform, or 0 if it was not measured.
func (i *Image) Bytes() int64 { return totalBytes([]*Image{i}) }

// Roles returns what tasks use the image for, sorted.
func (i *Image) Roles() []Role { return distinct(i.uses, func(use Use) Role { return use.Role }) }

// Tasks returns the ids of the tasks that use the image, sorted.
func (i *Image) Tasks() []string { return distinct(i.uses, func(use Use) string { return use.Task }) }

// distinct returns the values that the items have, sorted and each once.
func distinct[I any, V cmp.Ordered](items []I, valueOf func(I) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = valueOf(item)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// pulls returns the names by which the cluster pulls the image, spelled as rewrites will see them.
func (i *Image) pulls() []string {
	names := distinct(i.uses, func(use Use) string {
		switch {
		case use.Role == Base:
			return ""
		case !use.ByPin:
			return use.Name
		case use.Pin != "":
			return use.Pin
		case i.Digest != "":
			return use.Ref.At(i.Digest).String()
		}
		return ""
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (i *Image) isPulled() bool {
	return slices.ContainsFunc(i.uses, func(use Use) bool { return use.Role != Base })
}

// lacksPin reports whether the cluster will pull the image by a digest that is not settled yet.
func (i *Image) lacksPin() bool {
	return slices.ContainsFunc(i.uses, func(use Use) bool { return use.ByPin && use.Pin == "" && use.Ref.Digest == "" })
}

// totalBytes counts a blob that several images share once.
func totalBytes(images []*Image) (total int64) {
	blobs := map[string]int64{}
	for _, image := range images {
		maps.Copy(blobs, image.blobs)
	}
	for _, size := range blobs {
		total += size
	}
	return total
}

// Inventory is a dataset's images. Its Add methods are safe for concurrent use.
type Inventory struct {
	mutex  sync.Mutex
	images map[identity]*Image
	// unbuilt holds the ids of the tasks that run an image which no registry has yet.
	unbuilt map[string]bool
	// unclear holds the tasks whose faults hide some of their images.
	unclear map[string]bool
	// nestsCopies is set by a Copy whose names have several levels.
	nestsCopies bool
}

type identity struct{ reference, digest string }

// New returns an empty inventory.
func New() *Inventory {
	return &Inventory{images: map[identity]*Image{}, unbuilt: map[string]bool{}, unclear: map[string]bool{}}
}

// Add notes a use of an image.
func (v *Inventory) Add(use Use) {
	_, pinned, _ := strings.Cut(use.Pin, "@")
	v.merge(&Image{Ref: use.Ref, Digest: cmp.Or(use.Ref.Digest, pinned), uses: []Use{use}})
}

// AddUnbuilt notes that a task runs an image which is yet to be built and pushed.
func (v *Inventory) AddUnbuilt(task string) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.unbuilt[task] = true
}

// AddUnclear notes that a task's faults hide some of its images.
func (v *Inventory) AddUnclear(task string) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.unclear[task] = true
}

func (v *Inventory) merge(image *Image) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	key := identity{image.Reference(), image.Digest}
	known, ok := v.images[key]
	if !ok {
		v.images[key] = image
		return
	}
	known.uses = append(known.uses, image.uses...)
	// Docker Hub has several host names. Choose among them by a rule, and not by which task came first.
	if image.Ref.Host > known.Ref.Host {
		known.Ref = image.Ref
	}
}

// Images returns the images, largest first.
func (v *Inventory) Images() []*Image {
	images := slices.Collect(maps.Values(v.images))
	sizes := make(map[*Image]int64, len(images))
	for _, image := range images {
		sizes[image] = image.Bytes()
	}
	slices.SortFunc(images, func(a, b *Image) int {
		return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a.Reference(), b.Reference()), cmp.Compare(a.Digest, b.Digest))
	})
	return images
}

// pulled returns the images that the cluster pulls, largest first.
func (v *Inventory) pulled() []*Image {
	return slices.DeleteFunc(v.Images(), func(image *Image) bool { return !image.isPulled() })
}

// Measure asks the registries for each image's digest and size on platform. It reads no layer.
// An image's failure is left in its Err, so the only error is that of ctx.
func (v *Inventory) Measure(ctx context.Context, client *registry.Client, platform registry.Platform, progress func(done, total int)) error {
	images := v.Images()
	var done atomic.Int64
	progress(0, len(images))
	err := parallel.Each(images, maxMeasured, func(_ int, image *Image) error {
		image.Err = guard.Run(func() error { return image.measure(ctx, client, platform) })
		progress(int(done.Add(1)), len(images))
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	// A tag that still names its pin is the same image as that pin, so the two are merged. The merge keeps
	// the first one, and a failed image has no blobs and sorts first, so no failure is lost.
	clear(v.images)
	slices.SortStableFunc(images, func(a, b *Image) int { return cmp.Compare(len(a.blobs), len(b.blobs)) })
	for _, image := range images {
		v.merge(image)
	}
	return nil
}

func (i *Image) measure(ctx context.Context, client *registry.Client, platform registry.Platform) error {
	ref := i.Ref
	if i.Digest != "" {
		ref = ref.At(i.Digest)
	}
	contents, _, err := client.Contents(ctx, ref, platform)
	if err != nil {
		return err
	}
	i.Digest = contents.Digest
	i.blobs = map[string]int64{contents.Image.ConfigDigest: int64(len(contents.RawConfig))}
	for _, layer := range contents.Layers {
		i.blobs[layer.Digest] = max(layer.Size, 0)
	}
	return nil
}

// TrustRecord stands in for Measure when no registry may be asked: it assumes that each tag still names its recorded pin.
func (v *Inventory) TrustRecord() {
	for _, image := range v.Images() {
		unpinned := identity{reference: image.Reference()}
		if tag, ok := v.images[unpinned]; ok && image.Digest != "" {
			image.uses = append(image.uses, tag.uses...)
			delete(v.images, unpinned)
		}
	}
}
