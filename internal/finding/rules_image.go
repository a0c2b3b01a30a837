package finding

func imageRules() Family {
	return Family{"Images", []*Rule{
		ImageMissing, ImageReference, ImageUnresolved, ImagePlatform, ImageUnreachable, ImageUnverified,
		ImageAuthMissing, ImageAuthKey, ImageRecord,
		AuditTagMoved, AuditTagGone, AuditImageGone, AuditRecordStale,
	}}
}

func audited(circumstances string) Example {
	return api().and(given(circumstances)).and(command("gym dataset audit my-dataset"))
}

// Rules on images that are pulled.
var (
	ImageMissing = &Rule{
		ID: "image-missing", Severity: Error, Owner: Task, Needs: Images,
		Why:  "A sidecar needs an image, or a build section in the task's own docker-compose.yaml. Overlay files never add builds.",
		Bad:  services("api: {command: [serve]}"),
		Good: api("command: [serve]"),
	}
	ImageReference = &Rule{
		ID: "image-reference", Severity: Error, Owner: Task, Needs: Images,
		Why:  "A reference has a lower-case repository, a tag of at most 128 characters, and no scheme.",
		Bad:  serviceOf("acme/API:1"),
		Good: api(),
	}
	ImageUnresolved = &Rule{
		ID: "image-unresolved", Severity: Error, Owner: Deployment, Needs: Images | Registries,
		Advice: "correct the name, or add a login",
		Why:    "The registry itself says that it lacks the image, or denies it to us. Docker Hub gives the same denial for a repository that does not exist.",
		Bad:    serviceOf("acme/api:nightly"),
		Good:   api(),
	}
	ImagePlatform = &Rule{
		ID: "image-platform", Severity: Error, Owner: Task, Needs: Images | Registries,
		Why:  "The image has no build for the sandboxes' platform.",
		Bad:  serviceOf("acme/arm:1"),
		Good: api(),
	}
	ImageUnreachable = &Rule{
		ID: "image-unreachable", Severity: Unchecked, Owner: Deployment, Needs: Images | Registries,
		Advice: "needs a registry",
		Why:    "The image has no record and its registry gave no trustworthy answer, was not asked, or denied us a plain docker_image for which the cluster may have a login. The task may be fine.",
		Bad:    api().and(command("gym dataset validate my-dataset --offline")),
		Good:   api().and(given("The dataset was validated before.")).and(command("gym dataset validate my-dataset --offline")),
	}
	ImageUnverified = &Rule{
		ID: "image-unverified", Severity: Warning, Owner: Deployment, Needs: Images | Registries,
		Why:  "Gym does not look at a recorded pin, or at a docker_image outside Compose, until it starts the sandbox. We asked and got no answer, or the pin was denied.",
		Bad:  file("task.toml", "[environment]", `docker_image = "down/task:1"`),
		Good: environment(),
	}
	ImageAuthMissing = &Rule{
		ID: "image-auth-missing", Severity: Warning, Owner: Deployment, Needs: Images | Registries | Auditing,
		Why:  "Only this machine's Docker login could read the image. The cluster pulls with images.auth alone.",
		Bad:  serviceOf("private/api:1").and(given("The login is in Docker's config.json.")),
		Good: serviceOf("private/api:1").and(given("The login is in images.auth.")),
	}
	ImageAuthKey = &Rule{
		ID: "image-auth-key", Severity: Warning, Owner: Deployment, Needs: Images,
		Why:  "Prepare matches images.auth keys against the full name, but the provider matches them against the pinned name, which has no docker.io.",
		Bad:  api().and(opensandbox("images:", "  auth:", "    docker.io/acme/: {username: robot, password: example}")),
		Good: api().and(opensandbox("images:", "  auth:", "    acme/: {username: robot, password: example}")),
	}
	ImageRecord = &Rule{
		ID: "image-record", Severity: Error, Owner: Deployment, Stage: AtSeed, Needs: Images | ServerCheck,
		Advice: "run validate, and keep the records",
		Why:    "The server asks no registry. It needs a current record of each image, under the reference that it resolves, for its platform.",
		Bad:    serviceOf("acme/api:${API_TAG:-1}").and(harbor("compose_variables: {API_TAG: {value: next}}")),
		Good:   api().and(harbor("compose_variables: {API_TAG: {value: next}}")),
	}
)

// Rules that hold the records against the registries.
var (
	AuditTagMoved = &Rule{
		ID: "audit-tag-moved", Severity: Warning, Owner: Deployment, Needs: Images | Registries | Auditing,
		Advice: "keep the pin, or run validate --refresh",
		Why:    "The tag names another image than the recorded one. Runs keep the recorded pin, but a fresh checkout without records would not.",
		Bad:    audited("acme/api:1 was pushed again since it was recorded."),
		Good:   audited("The dataset was validated before."),
	}
	AuditTagGone = &Rule{
		ID: "audit-tag-gone", Severity: Warning, Owner: Task, Needs: Images | Registries | Auditing,
		Advice: "tag the image again",
		Why:    "The tag was deleted. The pinned image still resolves, but registries collect untagged images.",
		Bad:    audited("The tag acme/api:1 was deleted since it was recorded."),
		Good:   audited("The dataset was validated before."),
	}
	AuditImageGone = &Rule{
		ID: "audit-image-gone", Severity: Error, Owner: Task, Needs: Images | Registries,
		Advice: "push or build the image again",
		Why:    "The pinned or built image no longer resolves. Gym trusts the record, so every episode would fail at the pull.",
		Bad:    audited("The image acme/api:1 was deleted since it was recorded."),
		Good:   audited("The dataset was validated before."),
	}
	AuditRecordStale = &Rule{
		ID: "audit-record-stale", Severity: Warning, Owner: Deployment, Needs: Images | Registries | Auditing,
		Advice: "run validate, and keep the records",
		Why:    "A record is missing, old, or of a build from other inputs, so the next prepare will need a registry or a builder. Or it contradicts the image's own config, and Gym would go by the record.",
		Bad:    api().and(command("gym dataset audit my-dataset")),
		Good:   audited("The dataset was validated before."),
	}
)

func buildRules() Family {
	return Family{"Builds", []*Rule{
		BuildNeeded, BuildInvalid, BuildBaseMissing, BuildFailed, BuildUnpushed, BuildPlatform, ImageBuildUnsafe, ImageMainBuild, ImageMainName,
	}}
}

func copying(source string) Example {
	return dockerfile("FROM acme/api:1", "COPY "+source+" /srv/").and(file("environment/seed.txt", "1"))
}

func building(lines ...string) Example {
	return services(append([]string{"api:", "  build:", "    context: ./api"}, indent("    ", lines)...)...).
		and(file("environment/api/Dockerfile", "FROM acme/api:1", `CMD ["serve"]`))
}

// Rules on images that are built.
var (
	BuildNeeded = &Rule{
		ID: "build-needed", Severity: Unchecked, Owner: Deployment, Needs: Images,
		Why:  "An image must be built, and builds are off, or the build lacks --trust, or the builder, its disk or the network failed. What depends on the image is not checked.",
		Bad:  copying("seed.txt").and(command("gym dataset validate my-dataset --no-build")),
		Good: copying("seed.txt"),
	}
	BuildInvalid = &Rule{
		ID: "build-invalid", Severity: Error, Owner: Task,
		Why:  "The build cannot succeed, or Gym refuses it. COPY and ADD see only the build context, so tests/ is out of reach from environment/. Each line of the Dockerfile must be an instruction.",
		Bad:  copying("tests/test.sh"),
		Good: copying("seed.txt"),
	}
	BuildBaseMissing = &Rule{
		ID: "build-base-missing", Severity: Warning, Owner: Task, Stage: InFiles, Needs: Registries,
		Why:  "An image is yet to be built, and the registry lacks or denies an image that it draws on. The build will fail unless the builder already has that image.",
		Bad:  dockerfile("FROM acme/api:nightly", "EXPOSE 7000").and(command("gym dataset validate my-dataset --no-build")),
		Good: dockerfile("FROM acme/api:1", "EXPOSE 7000"),
	}
	BuildFailed = &Rule{
		ID: "build-failed", Severity: Error, Owner: Task, Needs: Images | Building,
		Why:  "The task's own build failed, or ran past build_timeout_sec. Only the tasks that share the build are left out.",
		Bad:  dockerfile("FROM acme/api:1", "EXPOSE 7000", "RUN false"),
		Good: dockerfile("FROM acme/api:1", "EXPOSE 7000", "RUN true"),
	}
	BuildUnpushed = &Rule{
		ID: "build-unpushed", Severity: Error, Owner: Deployment, Needs: Preparing | Provider,
		LacksSetting: true,
		Why:          "OpenSandbox pulls its images, so it cannot start one that exists only on the build machine.",
		Bad:          copying("seed.txt").and(deployment("builds: {repository: null}")),
		Good:         copying("seed.txt").and(deployment("builds: {repository: registry.example/built}")),
	}
	BuildPlatform = &Rule{
		ID: "build-platform", Severity: Error, Owner: Deployment,
		Why:  "Gym records images for builds.platform, and the server demands the sandbox platform. If they differ, every episode that needs a record fails.",
		Bad:  api().and(deployment("builds: {platform: linux/arm64}")),
		Good: api().and(deployment("builds: {platform: linux/amd64}")),
	}
	ImageBuildUnsafe = &Rule{
		ID: "image-build-unsafe", Severity: Error, Owner: Task, Needs: Images,
		Why:  "A build runs on a machine that holds push credentials. It may not ask for secrets, SSH, privileges, the host's network or files outside its folder.",
		Bad:  building("ssh: [default]"),
		Good: building("args: {FLAVOUR: slim}"),
	}
	ImageMainBuild = &Rule{
		ID: "image-main-build", Severity: Error, Owner: Task, Needs: Images,
		Why:  "When main is not built, its build section would have no effect, so it may only restate the task's own Dockerfile.",
		Bad:  dockerfile("FROM acme/api:1").and(services("main:", "  build: {context: ., args: {FLAVOUR: slim}}")),
		Good: dockerfile("FROM acme/api:1").and(services("main:", "  build: {context: .}")),
	}
	ImageMainName = &Rule{
		ID: "image-main-name", Severity: Error, Owner: Task, Needs: Images,
		Why:  "A built main is recorded under Gym's name for it, and cannot run another image.",
		Bad:  copying("seed.txt").and(services("main:", "  image: acme/workbench:dev")),
		Good: copying("seed.txt").and(services("main:", "  image: ${MAIN_IMAGE_NAME}")),
	}
)
