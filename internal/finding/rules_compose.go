package finding

func composeRules() Family {
	return Family{"Compose files", []*Rule{
		ComposeInvalid, ComposeFileName, ComposeUnknownKey, ComposeServiceMissing, ComposeAmbiguous, ComposePortability,
	}}
}

// Rules on a Compose file as a whole.
var (
	ComposeInvalid = &Rule{
		ID: "compose-invalid", Severity: Error, Owner: Task, StopsReading: true,
		Why:  "The file must be one YAML document that PyYAML reads, with a mapping of services, each a mapping. Only main may be empty.",
		Bad:  services("main: [acme/api]"),
		Good: services("main: {}"),
	}
	ComposeFileName = &Rule{
		ID: "compose-file-name", Severity: Warning, Owner: Task,
		Why:  "Harbor reads only docker-compose.yaml. Gym falls back to the other usual names, but refuses to build a folder that holds one: there it is an error.",
		Bad:  file("environment/compose.yaml", "services:", "  main: {}"),
		Good: services("main: {}"),
	}
	ComposeUnknownKey = &Rule{
		ID: "compose-unknown-key", Severity: Error, Owner: Task,
		Why:    "Gym accepts only name, services, networks and volumes at the top level.",
		Repair: "removes version, and an x- block that nothing refers to",
		Bad:    services("main: {}").top(`version: "3.9"`),
		Good:   services("main: {}"),
	}
	ComposeServiceMissing = &Rule{
		ID: "compose-service-missing", Severity: Error, Owner: Task,
		Why:  "An artifact or a collect hook can only come from a service of the group.",
		Bad:  environment("[[verifier.collect]]", `command = "dump"`, `service = "db"`).and(api()),
		Good: environment("[[verifier.collect]]", `command = "dump"`, `service = "api"`).and(api()),
	}
	ComposeAmbiguous = &Rule{
		ID: "compose-ambiguous", Severity: Error, Owner: Task,
		Why:    "Gym reads YAML 1.1, where an unquoted 12:30 is the base-60 number 750.",
		Repair: "quotes the value",
		Bad:    api("environment: {OPENS: 12:30}"),
		Good:   api(`environment: {OPENS: "12:30"}`),
	}
	ComposePortability = &Rule{
		ID: "compose-portability", Severity: Warning, Owner: Task,
		Why:    "Gym runs the file, but Docker Compose would reject it or read it differently, so the task would not behave the same under Harbor.",
		Repair: "spells restart, user, durations, dependency conditions and mount types as Docker Compose needs them",
		Bad:    api("restart: false"),
		Good:   api(`restart: "no"`),
	}
)

func variableRules() Family {
	return Family{"Variables and env files", []*Rule{
		VariableSyntax, VariableRequired, VariableUnset, VariableUnsetAtSeed, VariableTaskEnv, VariableSecretInImage,
		VariableNotOffered, EnvShape, EnvFileMissing, EnvFileOutside, EnvFileSyntax,
	}}
}

// Rules on interpolation and env files.
var (
	VariableSyntax = &Rule{
		ID: "variable-syntax", Severity: Error, Owner: Task,
		Why:  "A reference is $NAME, ${NAME}, or ${NAME} with one of :- - :? ? :+ + and an argument. $$ is a literal dollar.",
		Bad:  api("working_dir: /srv/${ZONE^^}"),
		Good: api("working_dir: /srv/${ZONE:-north}"),
	}
	VariableRequired = &Rule{
		ID: "variable-required", Severity: Error, Owner: Task,
		Why:  "${NAME:?message} needs a value at prepare. compose_variables do not count, as prepare does not read them.",
		Bad:  api(`environment: {SEAT: "${SEAT:?ask the lab}"}`),
		Good: api(`environment: {SEAT: "${SEAT:?ask the lab}"}`).and(command("SEAT=4 gym dataset validate my-dataset")),
	}
	VariableUnset = &Rule{
		ID: "variable-unset", Severity: Warning, Owner: Deployment,
		Why:  "Nothing sets the variable here. Prepare reads it as empty, but the episode fails unless the server has it.",
		Bad:  api(`environment: {MODEL: "${JUDGE_MODEL}"}`),
		Good: api(`environment: {MODEL: "${JUDGE_MODEL:-small}"}`),
	}
	VariableUnsetAtSeed = &Rule{
		ID: "variable-unset-at-seed", Severity: Error, Owner: Deployment, Stage: AtSeed, Needs: ServerEnv,
		Why: "With --at seed or --runner this is the server's environment, and the server refuses an episode whose variable is unset.",
		Bad: api(`environment: {MODEL: "${JUDGE_MODEL}"}`).and(given("The dataset was validated before.")).
			and(command("gym dataset validate my-dataset --at seed")),
		Good: api(`environment: {MODEL: "${JUDGE_MODEL}"}`).and(harbor("compose_variables: {JUDGE_MODEL: {value: small}}")).
			and(given("The dataset was validated before.")).and(command("gym dataset validate my-dataset --at seed")),
	}
	VariableTaskEnv = &Rule{
		ID: "variable-task-env", Severity: Error, Owner: Deployment,
		Why:  "An [environment].env value that is entirely ${NAME} needs NAME in the process environment, even if nothing uses it.",
		Bad:  environment(`env = { UPSTREAM = "${LAB_GATEWAY}" }`),
		Good: environment(`env = { UPSTREAM = "${LAB_GATEWAY:-localhost}" }`),
	}
	VariableSecretInImage = &Rule{
		ID: "variable-secret-in-image", Severity: Error, Owner: Task,
		Why:  "An image reference goes to a registry, and a build argument into an image. Neither may draw on a process variable named like a credential, unless --env-allow names it.",
		Bad:  serviceOf("acme/api:${DEPLOY_TOKEN}").and(command("DEPLOY_TOKEN=1 gym dataset validate my-dataset")),
		Good: serviceOf("acme/api:${API_TAG}").and(command("API_TAG=1 gym dataset validate my-dataset --env-allow API_TAG")),
	}
	VariableNotOffered = &Rule{
		ID: "variable-not-offered", Severity: Unchecked, Owner: Deployment,
		Why: "The task would take the value of one of your variables into an image's name, a build, a sandbox or an evaluation. " +
			"Nothing is sent until you offer the variable, with --env-allow or by naming it in your own config.",
		Bad:  serviceOf("acme/api:${API_TAG}").and(command("API_TAG=1 gym dataset validate my-dataset")),
		Good: serviceOf("acme/api:${API_TAG}").and(command("API_TAG=1 gym dataset validate my-dataset --env-allow API_TAG")),
	}
	EnvShape = &Rule{
		ID: "env-shape", Severity: Error, Owner: Task,
		Why:  "environment is a list or a mapping. An env_file entry is a path, or has path and optionally required.",
		Bad:  api("environment: LEVEL=info"),
		Good: api("environment: [LEVEL=info]"),
	}
	EnvFileMissing = &Rule{
		ID: "env-file-missing", Severity: Error, Owner: Task,
		Why:  "An env file must exist unless it is marked required: false.",
		Bad:  api("env_file: api.env"),
		Good: api("env_file: [{path: api.env, required: false}]"),
	}
	EnvFileOutside = &Rule{
		ID: "env-file-outside", Severity: Error, Owner: Task,
		Why:  "A task's env file must be a regular file under environment/ that the task's digest covers.",
		Bad:  api("env_file: ../tests/api.env").and(file("tests/api.env", "LEVEL=info")),
		Good: api("env_file: api.env").and(file("environment/api.env", "LEVEL=info")),
	}
	EnvFileSyntax = &Rule{
		ID: "env-file-syntax", Severity: Error, Owner: Task,
		Why:  "Gym reads env files, .env included, as KEY=value lines whose key is letters, digits and underscores.",
		Bad:  api("env_file: api.env").and(file("environment/api.env", "LEVEL: info")),
		Good: api("env_file: api.env").and(file("environment/api.env", "LEVEL=info")),
	}
)
