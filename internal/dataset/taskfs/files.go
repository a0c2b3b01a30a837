package taskfs

// FilesBelow returns the sorted paths of the files and links below a directory,
// without the names that Gym ignores. It returns none if the directory cannot be listed.
func (f *Folder) FilesBelow(rel string) []string {
	all, _ := f.Tree(rel) // the content hash reports what cannot be listed
	var paths []string
	for _, each := range all {
		if (each.kind == File || each.kind == Link) && !Ignored(each.Path) {
			paths = append(paths, each.Path)
		}
	}
	return paths
}

// Follow is Resolve for a clean, relative path that is likely to be absent, for which it is much cheaper.
// It takes a path through a link to a folder for absent, as Gym refuses such links.
func (f *Folder) Follow(rel string) Target {
	kind := f.Kind(rel)
	if kind == Link {
		return f.Resolve(rel)
	}
	return Target{Path: rel, Kind: kind}
}
