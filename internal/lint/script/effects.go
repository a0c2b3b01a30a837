package script

import (
	"net/netip"
	"slices"
	"strings"
)

// effects tells whether a call downloads, installs or compiles.
func effects(call *Call) Effects {
	if call.Kind != External || isProbe(call) {
		return 0
	}
	tool, args := call.tool()
	switch tool {
	case "apt-get", "apt", "aptitude", "apk", "yum", "dnf", "microdnf", "zypper", "pacman", "dpkg", "rpm":
		return systemEffects(tool, args)
	case "curl", "wget":
		// Beside a local URL, a public one is mostly data, as in a form or a Referer.
		isLocal := hasArg(args, "--resolve", "--connect-to", "--unix-socket") || slices.ContainsFunc(args, isLocalURL)
		if !isLocal && len(call.Hosts()) > 0 {
			return Downloads
		}
	case "git":
		usesSSH := slices.ContainsFunc(args, func(arg Word) bool { return strings.HasPrefix(arg.Text, "git@") })
		if hasArg(args, "clone", "fetch", "pull") && (usesSSH || len(call.Hosts()) > 0) {
			return Downloads
		}
	case "pip", "pip3", "pipx", "uv", "uvx", "poetry", "pipenv", "conda", "mamba", "micromamba":
		return pythonEffects(tool, args)
	case "gcc", "g++", "cc", "c++", "clang", "clang++", "rustc", "javac", "make", "cmake", "ninja", "mvn", "gradle":
		if hasArg(args, "install") {
			return Compiles | Installs
		}
		return Compiles
	default:
		return otherEffects(tool, args)
	}
	return 0
}

func verbOf(args []Word) string {
	return firstText(skipFlags(args, "-o", "-t", "-c", "-C", "--prefix"))
}

func systemEffects(tool string, args []Word) Effects {
	if hasArg(args, "-s", "--simulate", "--dry-run", "--print-uris") {
		return 0
	}
	switch tool {
	case "dpkg", "rpm":
		if hasArg(args, "-i", "--install", "-ivh", "-Uvh") {
			return SystemPackages | Installs
		}
		return 0
	case "pacman":
		if hasArg(args, "-S", "-Sy", "-Syu") {
			return SystemPackages | Installs | Downloads
		}
		return 0
	}
	switch verbOf(args) {
	case "install", "add", "upgrade", "dist-upgrade", "build-dep", "groupinstall", "in":
		if isOffline(args) {
			return SystemPackages | Installs
		}
		return SystemPackages | Installs | Downloads
	case "update", "makecache", "refresh":
		return SystemPackages | Downloads
	case "remove", "purge", "del", "autoremove":
		return SystemPackages
	}
	return 0
}

func pythonEffects(tool string, args []Word) Effects {
	verb := verbOf(args)
	if tool == "uv" && (verb == "pip" || verb == "tool" || verb == "python") {
		args = dropFirst(skipFlags(args))
		verb = verbOf(args)
	}
	switch {
	case tool == "uv" && verb == "run" && !hasArg(args, "--with", "-w", "--with-requirements"):
		// It brings the project's environment up to date, which may take nothing.
		return Installs
	case tool == "uvx", tool == "uv" && verb == "run":
	case verb == "install", verb == "add", verb == "sync", verb == "download", verb == "create":
	default:
		return 0
	}
	if isOffline(args) {
		return Installs
	}
	return Installs | Downloads
}

func otherEffects(tool string, args []Word) Effects {
	switch tool {
	case "npm", "pnpm", "yarn", "bun", "gem", "bundle", "composer", "cargo", "go", "rustup", "playwright", "nvm":
	case "npx", "ensurepip", "venv", "virtualenv", "corepack":
		return Installs
	default:
		return 0
	}
	switch verbOf(args) {
	case "install", "i", "ci", "add", "get", "fetch", "require":
		if isOffline(args) {
			return Installs
		}
		return Installs | Downloads
	case "mod":
		if hasArg(args, "download") {
			return Downloads
		}
	case "build":
		return Compiles
	}
	return 0
}

// isOffline reports whether an installer is told to stay off the network, or is given only local files.
func isOffline(args []Word) bool {
	if hasArg(args, "--no-index", "--offline", "--no-network", "--no-download", "--local", "--cacheonly", "--clone") {
		return true
	}
	if slices.ContainsFunc(flagValues(args, "-i", "--index-url", "--registry"), isLocalURL) {
		return true
	}
	packages := dropFirst(operands(args))
	isRemote := func(name Word) bool {
		isArchive := strings.HasSuffix(name.Text, ".whl") && !strings.Contains(name.Text, "://")
		return !isArchive && !strings.HasPrefix(name.Text, "/") && !strings.HasPrefix(name.Text, ".")
	}
	listsPackages := hasArg(args, "-r", "--requirement", "--with", "-w", "--with-requirements")
	return len(packages) > 0 && !listsPackages && !slices.ContainsFunc(packages, isRemote)
}

// Hosts returns the hosts on the internet that URLs among the arguments name.
func (c *Call) Hosts() []string {
	var hosts []string
	for _, arg := range c.Args {
		if host := hostOf(arg.Text); isPublic(host) {
			hosts = append(hosts, strings.ToLower(host))
		}
	}
	return hosts
}

// hostOf returns the host of a URL, or "" for any other text.
func hostOf(url string) string {
	scheme, rest, ok := strings.Cut(url, "://")
	if !ok || !slices.Contains([]string{"http", "https", "ftp", "git", "ssh"}, scheme) {
		return ""
	}
	authority, _, _ := strings.Cut(rest, "/")
	host, _, _ := strings.Cut(authority[strings.LastIndexByte(authority, '@')+1:], ":")
	return host
}

func isLocalURL(url Word) bool {
	host := hostOf(url.Text)
	return host != "" && !isPublic(host) || strings.HasPrefix(url.Text, "file://")
}

func isPublic(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsGlobalUnicast() && !address.IsPrivate()
	}
	dot := strings.LastIndexByte(host, '.')
	if dot < 0 || strings.Contains(host, Hole) {
		return false
	}
	return !slices.Contains([]string{"localhost", "local", "internal", "test", "svc"}, host[dot+1:])
}
