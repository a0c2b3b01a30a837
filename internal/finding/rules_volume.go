package finding

func volumeRules() Family {
	return Family{"Volumes", []*Rule{
		VolumeAnonymous, VolumeOption, VolumeTarget, VolumeDeclaration, VolumeName, VolumeUnmapped,
		VolumeSourceMissing, VolumeSourceLink, VolumeSourceUncovered, VolumeLogsPath, VolumeReadOnly,
	}}
}

func spool(mount, declaration string) Example {
	return api(`volumes: ["`+mount+`"]`).top("volumes:", "  "+declaration)
}

func stock(mount string) Example {
	return api(`volumes: ["` + mount + `"]`).and(file("environment/data/stock.csv", "nails,40"))
}

// Rules on mounts.
var (
	VolumeAnonymous = &Rule{
		ID: "volume-anonymous", Severity: Error, Owner: Task,
		Why:  "Every mount needs a source. A sandbox's own disk is already private and discarded with it.",
		Bad:  api("volumes: [/var/spool]"),
		Good: spool("spool:/var/spool", "spool: {}"),
	}
	VolumeOption = &Rule{
		ID: "volume-option", Severity: Error, Owner: Task,
		Why:  "A mount is a bind or a volume, with ro, rw or nocopy. Propagation, tmpfs and subpaths cannot be applied.",
		Bad:  spool("spool:/var/spool:rslave", "spool: {}"),
		Good: spool("spool:/var/spool:ro", "spool: {}"),
	}
	VolumeTarget = &Rule{
		ID: "volume-target", Severity: Error, Owner: Task,
		Why:  `A target is an absolute path below the root, without "..".`,
		Bad:  spool("spool:var/spool", "spool: {}"),
		Good: spool("spool:/var/spool", "spool: {}"),
	}
	VolumeDeclaration = &Rule{
		ID: "volume-declaration", Severity: Error, Owner: Task,
		Why:  "A named volume is a folder on shared storage. It must be declared, and can have no driver.",
		Bad:  spool("spool:/var/spool", "spool: {driver: local}"),
		Good: spool("spool:/var/spool", "spool: {}"),
	}
	VolumeName = &Rule{
		ID: "volume-name", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  `A volume's name becomes a folder's name: a letter or digit, then letters, digits, "_", "." and "-".`,
		Bad:  spool("_spool:/var/spool", "_spool: {}"),
		Good: spool("spool:/var/spool", "spool: {}"),
	}
	VolumeUnmapped = &Rule{
		ID: "volume-unmapped", Severity: Error, Owner: Deployment,
		LacksSetting: true,
		Why:          "An external volume, or a bind from outside the task, exists only where the deployment maps it onto shared storage.",
		Bad:          spool("atlas:/atlas", "atlas: {external: true}"),
		Good:         spool("atlas:/atlas", "atlas: {external: true}").and(deployment("sandbox:", "  volume_sources: {atlas: datasets/atlas}")),
	}
	VolumeSourceMissing = &Rule{
		ID: "volume-source-missing", Severity: Error, Owner: Task,
		Why:  "A bind from the task is uploaded, so it must exist. Relative sources start at environment/.",
		Bad:  stock("./stock.csv:/srv/stock.csv"),
		Good: stock("./data/stock.csv:/srv/stock.csv"),
	}
	VolumeSourceLink = &Rule{
		ID: "volume-source-link", Severity: Error, Owner: Task,
		Why:  "An upload may pass only a relative link to a file in the task. A bound folder may hold no link at all.",
		Bad:  stock("./data:/srv/data").and(given("environment/data/latest.csv is a link to stock.csv.")),
		Good: stock("./data:/srv/data"),
	}
	VolumeSourceUncovered = &Rule{
		ID: "volume-source-uncovered", Severity: Error, Owner: Task,
		Why:  "What is uploaded must count towards the task's digest, or it could change unnoticed.",
		Bad:  api(`volumes: ["../extras:/srv/data"]`).and(file("extras/stock.csv", "nails,40")),
		Good: stock("./data:/srv/data"),
	}
	VolumeLogsPath = &Rule{
		ID: "volume-logs-path", Severity: Error, Owner: Task,
		Why:  "On main, a bind of /logs becomes a link, which cannot lie inside its own source. On a sidecar it becomes a volume named after the path.",
		Bad:  services("main:", `  volumes: ["/logs/agent:/logs/agent/inner"]`),
		Good: services("main:", `  volumes: ["/logs/agent:/var/log/agent"]`),
	}
	VolumeReadOnly = &Rule{
		ID: "volume-read-only", Severity: Note, Owner: Task,
		Why:  "A bind from the task is a copy, and stays writable. Data that the verifier must trust belongs in tests/.",
		Bad:  stock("./data:/srv/data:ro"),
		Good: stock("./data:/srv/data"),
	}
)
