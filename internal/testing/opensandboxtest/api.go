package opensandboxtest

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Create is the body of POST /v1/sandboxes. It is declared apart from the
// SDK's type, so that a field which the published API lacks is refused.
type Create struct {
	Image            Image
	Entrypoint       []string
	Env              map[string]string
	Timeout          int
	ResourceLimits   map[string]string
	ResourceRequests map[string]string
	Metadata         map[string]string
	Extensions       map[string]string
	Platform         *Platform
	NetworkPolicy    *NetworkPolicy
	Volumes          []Volume
}

// Image is an image, and the login to pull it with.
type Image struct {
	URI  string
	Auth *Auth
}

// Auth is a registry's login.
type Auth struct {
	Username string
	Password string
}

// Platform is like linux and amd64.
type Platform struct {
	OS   string
	Arch string
}

// NetworkPolicy is recorded, and not enforced.
type NetworkPolicy struct {
	DefaultAction string
	Egress        []Rule
}

// Rule allows or denies one host.
type Rule struct {
	Action string
	Target string
}

// Volume is a mount of a host's folder or of a claim.
type Volume struct {
	Name      string
	Host      *Host
	PVC       *Claim
	SubPath   string
	MountPath string
	ReadOnly  bool
}

// Host is a folder of the node.
type Host struct {
	Path string
}

// Claim is a persistent volume claim.
type Claim struct {
	ClaimName string
}

// minTimeout is the shortest lifetime, in seconds.
const minTimeout = 60

var (
	labelKey   = regexp.MustCompile(`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$`)
	labelValue = regexp.MustCompile(`^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$`)
	volumeName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
)

// check holds a request to the API's rules. Unlike a real server, it also demands a lifetime.
func (c Create) check() error {
	if c.Image.URI == "" || len(c.Entrypoint) == 0 || c.ResourceLimits == nil || c.Timeout < minTimeout {
		return errors.New("image.uri, entrypoint, resourceLimits and a timeout of 60 or more are required")
	}
	for key, value := range c.Metadata {
		if !labelKey.MatchString(key) || !labelValue.MatchString(value) || strings.HasPrefix(key, "opensandbox.io/") {
			return fmt.Errorf("the metadata %q=%q is not a valid label", key, value)
		}
	}
	names := map[string]bool{}
	for _, volume := range c.Volumes {
		escapes := path.IsAbs(volume.SubPath) || slices.Contains(strings.Split(volume.SubPath, "/"), "..")
		oneKind := (volume.Host == nil) != (volume.PVC == nil)
		if !volumeName.MatchString(volume.Name) || names[volume.Name] || !path.IsAbs(volume.MountPath) || escapes || !oneKind {
			return fmt.Errorf("the volume %q is not valid", volume.Name)
		}
		names[volume.Name] = true
	}
	return nil
}
