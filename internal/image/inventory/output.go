package inventory

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/docker/go-units"

	"github.com/gym-prepare/gym/internal/display"
)

// shortDigest is how many hex digits of a digest the table shows, as Docker does.
const shortDigest = 12

// Document is the inventory as --format json prints it.
type Document struct {
	Images   []jsonImage `json:"images"`
	Bytes    int64       `json:"bytes"`
	Rewrites []Rewrite   `json:"rewrites"`
}

type jsonImage struct {
	Reference string   `json:"reference"`
	Digest    string   `json:"digest"`
	Bytes     int64    `json:"bytes"`
	Roles     []Role   `json:"roles"`
	Tasks     []string `json:"tasks"`
	Error     string   `json:"error,omitempty"`
}

// Document returns the inventory as data. copies is nil if nothing was to be copied.
func (v *Inventory) Document(copies *Copies) Document {
	images := v.Images()
	document := Document{Images: []jsonImage{}, Bytes: totalBytes(images), Rewrites: []Rewrite{}}
	for _, image := range images {
		entry := jsonImage{Reference: image.Reference(), Digest: image.Digest, Bytes: image.Bytes(), Roles: image.Roles(), Tasks: image.Tasks()}
		if image.Err != nil {
			entry.Error = image.Err.Error()
		}
		document.Images = append(document.Images, entry)
	}
	if copies != nil {
		document.Rewrites = copies.Rewrites
	}
	return document
}

// Table returns a row for each image, largest first, and the totals. With listTasks, each row is followed by its tasks.
func (v *Inventory) Table(listTasks bool) string {
	images := v.Images()
	if len(images) == 0 {
		return "No images.\n"
	}
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	// The name comes last, so that a long one pushes no other column off the screen.
	_, _ = fmt.Fprintf(columns, "%8s\tPIN\tROLE\tTASKS\tIMAGE\n", "SIZE")
	for _, image := range images {
		_, _ = fmt.Fprintf(columns, "%8s\t%s\t%s\t%5d\t%s\n", image.sizeCell(), image.pinCell(), image.roleCell(), len(image.Tasks()), image.nameCell())
	}
	_ = columns.Flush() // a strings.Builder never fails

	var out strings.Builder
	for i, row := range slices.Collect(strings.Lines(table.String())) {
		out.WriteString(row)
		if listTasks && i > 0 {
			for _, task := range images[i-1].Tasks() {
				// A CI runner would take a line that starts with an id such as ::error:: for a command.
				fmt.Fprintf(&out, "%10s- %s\n", "", display.Printable(task))
			}
		}
	}
	return out.String() + "\n" + v.totals()
}

func (i *Image) sizeCell() string {
	if i.blobs == nil {
		return "-"
	}
	return formatSize(i.Bytes())
}

func (i *Image) pinCell() string {
	_, digits, known := strings.Cut(i.Digest, ":")
	if !known {
		return "-"
	}
	return digits[:min(len(digits), shortDigest)]
}

func (i *Image) roleCell() string {
	return strings.Join(distinct(i.uses, func(use Use) string { return string(use.Role) }), ",")
}

// nameCell leaves out a digest, which the pin's column shows.
func (i *Image) nameCell() string {
	name, _, _ := strings.Cut(i.Reference(), "@")
	return name
}

func (v *Inventory) totals() string {
	images := v.Images()
	count := display.Count(len(images), "image")
	unmeasured := 0
	for _, image := range images {
		if image.blobs == nil {
			unmeasured++
		}
	}
	if unmeasured == len(images) {
		return count + ", of unknown size.\n"
	}
	all := totalBytes(images)
	text := fmt.Sprintf("%s, %s in all, compressed and with each shared layer once.\n", count, formatSize(all))
	pulled := formatSize(totalBytes(v.pulled()))
	if pulled != formatSize(all) {
		text += fmt.Sprintf("A cold node pulls %s of that; the rest is bases of builds.\n", pulled)
	} else {
		text += "A cold node pulls all of that.\n"
	}
	if unmeasured > 0 {
		text += fmt.Sprintf("This leaves out %s of unknown size.\n", display.Count(unmeasured, "image"))
	}
	return text
}

// formatSize returns a size such as "45.1 MB".
func formatSize(bytes int64) string {
	if bytes < units.KB {
		return fmt.Sprintf("%d B", bytes)
	}
	return units.CustomSize("%.1f %s", float64(bytes), units.KB, []string{"B", "kB", "MB", "GB", "TB", "PB", "EB"})
}

// Summary says in a sentence what was copied.
func (c *Copies) Summary() string {
	summary := fmt.Sprintf("Copied %s (%s) to %s", display.Count(c.Copied, "image"), formatSize(c.Bytes), c.Destination)
	if c.Present > 0 {
		summary += fmt.Sprintf(", which already had %d", c.Present)
	}
	if c.Displaced > 0 {
		summary += fmt.Sprintf(". %s moved, and what each named before is now tagged pin-DIGEST", display.Count(c.Displaced, "tag"))
	}
	return summary + "."
}

// YAML returns a Gym config file that holds the rewrites.
func (c *Copies) YAML() string {
	if len(c.Rewrites) == 0 {
		return "# No image has a copy to send the cluster to.\n{}\n"
	}
	var out strings.Builder
	out.WriteString("# With these rules the cluster pulls the copies. Keep their order.\n")
	out.WriteString("sandbox:\n  opensandbox:\n    images:\n      rewrites:\n")
	for _, rule := range c.Rewrites {
		fmt.Fprintf(&out, "        - from: %q\n          to: %q\n", rule.From, rule.To)
	}
	return out.String()
}
