package inspect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/image/rootfs"
)

// accounts is what a sandbox's /etc/passwd and /etc/group say at its start.
type accounts struct {
	// users has each account under its name, and under its uid as text.
	users map[string]account
	names []string
	// complete is set if the system knows no other users.
	complete bool

	groupIDs map[string]uint32
	// memberships maps a user's name to the further groups that list it.
	memberships map[string][]uint32
}

type account struct {
	name     string
	uid, gid uint32
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}

// rows returns the fields of each line of /etc/passwd or /etc/group, which both have at least four.
func rows(text string) [][]string {
	var all [][]string
	for line := range strings.Lines(text) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= 4 {
			all = append(all, fields)
		}
	}
	return all
}

func readAccounts(f *files) *accounts {
	passwd, known := f.text("/etc/passwd")
	switches, _ := f.text("/etc/nsswitch.conf")
	a := &accounts{
		users: map[string]account{}, groupIDs: map[string]uint32{}, memberships: map[string][]uint32{},
		// A line that starts with + brings in a directory service's users.
		complete: known && !strings.Contains("\n"+passwd, "\n+") && !hasOtherUsers(switches),
	}
	// The first line for a name or a uid counts.
	for _, fields := range slices.Backward(rows(passwd)) {
		// An id that is no number is read as 0, to which nothing is denied.
		uid, _ := parseID(fields[2])
		gid, _ := parseID(fields[3])
		a.users[fields[0]] = account{fields[0], uid, gid}
		a.users[fields[2]] = a.users[fields[0]]
		a.names = append(a.names, fields[0])
	}
	groups, _ := f.text("/etc/group")
	for _, fields := range rows(groups) {
		gid, _ := parseID(fields[2])
		a.groupIDs[fields[0]] = gid
		for member := range strings.SplitSeq(fields[3], ",") {
			a.memberships[member] = append(a.memberships[member], gid)
		}
	}
	return a
}

// hasOtherUsers reports whether nsswitch.conf names a source of users that works in a container.
func hasOtherUsers(switches string) bool {
	for line := range strings.Lines(switches) {
		isNamed := func(source string) bool { return strings.Contains(line, source) }
		if strings.HasPrefix(line, "passwd:") && slices.ContainsFunc([]string{"extrausers", "altfiles", "ldap"}, isNamed) {
			return true
		}
	}
	return false
}

// lacks reports whether there is surely no account with a name or uid.
func (a *accounts) lacks(name string) bool {
	_, exists := a.users[name]
	return a.complete && !exists
}

// identity returns the ids of a user. One whom we do not know is taken for root, to whom nothing is denied.
func (a *accounts) identity(user episode.Text) rootfs.User {
	name, group, _ := strings.Cut(user.Value, ":")
	if !isSure(user) || episode.IsRoot(name) {
		return rootfs.User{}
	}
	own, exists := a.users[name]
	identity := rootfs.User{UID: own.uid}
	if exists {
		identity.GIDs = append([]uint32{own.gid}, a.memberships[own.name]...)
	}
	if uid, isID := parseID(name); isID {
		// A process that is given only a uid may stay in root's group.
		identity.UID = uid
		identity.GIDs = append(identity.GIDs, 0)
	}
	if gid, isID := parseID(group); isID {
		identity.GIDs = append(identity.GIDs, gid)
	} else if gid, exists := a.groupIDs[group]; exists {
		identity.GIDs = append(identity.GIDs, gid)
	}
	return identity
}
