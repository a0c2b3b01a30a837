package registry

import (
	"errors"
	"slices"
	"strings"
)

// Platform is an operating system and a processor.
type Platform struct{ OS, Arch, Variant string }

// ParsePlatform reads os/arch[/variant], and normalizes spellings such as x86_64.
func ParsePlatform(text string) (Platform, error) {
	parts := strings.Split(text, "/")
	isBlank := func(part string) bool { return strings.TrimSpace(part) == "" }
	if len(parts) < 2 || len(parts) > 3 || slices.ContainsFunc(parts, isBlank) {
		return Platform{}, errors.New("not of the form os/arch[/variant]")
	}
	parts = append(parts, "")
	return Platform{parts[0], parts[1], parts[2]}.normalized(), nil
}

// normalized gives equal platforms one spelling, in which an architecture's default variant is empty.
func (p Platform) normalized() Platform {
	clean := func(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
	p = Platform{clean(p.OS), clean(p.Arch), clean(p.Variant)}
	switch p.Arch {
	case "x86_64", "x86-64":
		p.Arch = "amd64"
	case "aarch64":
		p.Arch = "arm64"
	case "armhf", "armel":
		p.Arch = "arm"
	}
	switch p.Arch + "/" + p.Variant {
	case "amd64/v1", "arm64/v8", "arm/v7":
		p.Variant = ""
	}
	return p
}

// String returns os/arch[/variant].
func (p Platform) String() string {
	return strings.TrimSuffix(p.OS+"/"+p.Arch+"/"+p.Variant, "/")
}
