openapi: 3.0.3
info:
  title: Sublet
  version: "1"
  license: {name: Apache 2.0}
  description: |
    A request has the rights of the user behind its token or Kerberos ticket, as their commands
    would. Times are seconds since the epoch, unless a name ends in `_ms`. Later versions add
    fields and routes, and take none away. An unknown parameter or field is refused.

    A list has `items` and `next`. Until `next` is null, send it as `cursor` for the next page.
servers:
  - url: /
security:
  - token: []
  - kerberos: []

paths:
  /health:
    get:
      operationId: checkHealth
      summary: Whether the server answers within 5 s, and can store
      security: []
      responses:
        "200":
          description: It does
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {enum: [ok]}}}
        default: {$ref: "#/components/responses/Refusal"}
  /metrics:
    get:
      operationId: getMetrics
      summary: The metrics, for Prometheus
      responses:
        "200": {description: In the text format, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/openapi.yaml:
    get:
      operationId: getDescription
      summary: This file
      security: []
      responses:
        "200": {description: As YAML, content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/me:
    get:
      operationId: getMe
      summary: Who the server takes you for
      responses:
        "200":
          description: The user
          content: {application/json: {schema: {$ref: "#/components/schemas/Me"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/overview:
    get:
      operationId: getOverview
      summary: The whole cluster in figures
      responses:
        "200":
          description: With more than 500 hosts, their part may be up to 5 s old
          content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/events:
    get:
      operationId: streamEvents
      summary: What happens, as server-sent events
      description: |
        The kinds are `job` (a JobEvent), `slot` (a SlotEvent) and `reclaim` (a Reclaim). Each is
        sent once it is on disk. `gap` says that some are lost, because the server has restarted or
        20,000 others have followed. The stream ends when its token does.
      parameters:
        - {name: after, in: query, schema: {type: integer}, description: Go on after this event}
        - {name: Last-Event-ID, in: header, schema: {type: integer}, description: The same}
        - name: brief
          in: query
          schema: {type: boolean}
          description: Send only `change`, at most ten times a second, whatever has changed
      responses:
        "200": {description: The stream, content: {text/event-stream: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/hosts:
    get:
      operationId: listHosts
      summary: The hosts that have slots, by name
      parameters:
        - {name: search, in: query, schema: {type: string}, description: A part of the name}
        - name: holder
          in: query
          schema: {$ref: "#/components/schemas/Holder"}
          description: "`closed` also finds those that are closed and still have jobs"
        - {name: owner, in: query, schema: {type: string}, description: The owners' queue}
        - {name: gpus, in: query, schema: {type: boolean}, description: Only those with GPUs}
        - {name: offset, in: query, schema: {type: integer}, description: Pass over this many}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                required: [total]
                properties:
                  items: {items: {$ref: "#/components/schemas/Host"}}
                  total: {type: integer, description: In all pages}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/hosts/{host}:
    parameters: [{$ref: "#/components/parameters/host"}]
    get:
      operationId: getHost
      summary: One host
      responses:
        "200":
          description: The host
          content: {application/json: {schema: {$ref: "#/components/schemas/Host"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/hosts/{host}/drain:
    parameters: [{$ref: "#/components/parameters/host"}]
    post:
      operationId: drainHost
      summary: Start no more jobs there; for operators
      requestBody:
        content: {application/json: {schema: {type: object, properties: {note: {type: string}}}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/hosts/{host}/resume:
    parameters: [{$ref: "#/components/parameters/host"}]
    post:
      operationId: resumeHost
      summary: End its draining; for operators
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/hosts/{host}/reclaim:
    parameters: [{$ref: "#/components/parameters/host"}]
    post:
      operationId: reclaimHost
      summary: Stop its guests; for its owners and for operators
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                seconds: {type: integer, minimum: 1, description: By default until it is released}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/hosts/{host}/release:
    parameters: [{$ref: "#/components/parameters/host"}]
    post:
      operationId: releaseHost
      summary: Lend it again
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/reclaims:
    get:
      operationId: listReclaims
      summary: The cluster's last 1,000 reclaims that displaced guests, the newest first
      parameters:
        - {name: owner, in: query, schema: {type: string}, description: The owners' queue}
        - {name: host, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties: {items: {items: {$ref: "#/components/schemas/Reclaim"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/jobs:
    get:
      operationId: listJobs
      summary: The jobs that you may see, in the order of their submission
      parameters:
        - {name: user, in: query, schema: {type: string}}
        - {name: queue, in: query, schema: {type: string}}
        - {name: state, in: query, schema: {type: string}, description: Some of the letters QHWRSEC}
        - {name: tasks, in: query, schema: {type: boolean}, description: Arrays as their tasks}
        - {name: history, in: query, schema: {type: boolean}, description: The finished ones}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties: {items: {items: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: submitJob
      summary: As qsub, with the script's `#PBS` lines
      parameters:
        - name: Idempotency-Key
          in: header
          schema: {type: string}
          description: Your requests with one key make one job, for as long as qstat shows it
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Submission"}}}
      responses:
        "201":
          description: The job is on disk
          content:
            application/json:
              schema:
                type: object
                required: [id, warnings]
                properties:
                  id: {type: string}
                  warnings: {$ref: "#/components/schemas/Texts"}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/jobs/{job}:
    parameters: [{$ref: "#/components/parameters/job"}]
    get:
      operationId: getJob
      summary: One job, also a finished one, with its attributes
      responses:
        "200":
          description: Only its user and managers get its variables and arguments
          content:
            application/json:
              schema: {allOf: [$ref: "#/components/schemas/Job"], required: [attributes]}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteJob
      summary: As qdel
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/jobs/{job}/why:
    parameters: [{$ref: "#/components/parameters/job"}]
    get:
      operationId: explainJob
      summary: As `sublet why --json`
      responses:
        "200":
          description: Why it waits
          content: {application/json: {schema: {$ref: "#/components/schemas/Why"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/jobs/{job}/hold:
    parameters: [{$ref: "#/components/parameters/job"}]
    post:
      operationId: holdJob
      summary: As qhold
      requestBody: {$ref: "#/components/requestBodies/Holds"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/jobs/{job}/release:
    parameters: [{$ref: "#/components/parameters/job"}]
    post:
      operationId: releaseJob
      summary: As qrls
      requestBody: {$ref: "#/components/requestBodies/Holds"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/queues:
    get:
      operationId: listQueues
      summary: The queues, with their attributes as qmgr names them
      responses:
        "200":
          description: One page of all
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties: {items: {items: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/images:
    get:
      operationId: listImages
      summary: As `sublet image list --json`
      responses:
        "200":
          description: One page of all
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties: {items: {items: {$ref: "#/components/schemas/Image"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/clusters:
    get:
      operationId: listClusters
      summary: As `sublet cluster list --json`
      responses:
        "200":
          description: One page of all
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties: {items: {items: {$ref: "#/components/schemas/Cluster"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/clusters/{cluster}:
    parameters: [{name: cluster, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getCluster
      summary: As `sublet cluster show --json`
      responses:
        "200":
          description: Only its members and operators get its nodes and its network
          content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/usage:
    get:
      operationId: getUsage
      summary: As `sublet usage --json`
      parameters:
        - {name: by, in: query, schema: {enum: [user, group, owner], default: user}}
        - {name: name, in: query, schema: {type: string}, description: Only this row}
        - {name: from, in: query, schema: {type: integer}, description: By default 30 days earlier}
        - {name: until, in: query, schema: {type: integer}, description: By default now}
      responses:
        "200":
          description: The largest first
          content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/v1/cim:
    get:
      operationId: getCimSchema
      summary: The CIM view's classes, and its associations with their ends
      responses:
        "200":
          description: Their names
          content:
            application/json:
              schema:
                type: object
                required: [classes, associations]
                properties:
                  classes: {$ref: "#/components/schemas/Texts"}
                  associations: {type: object, additionalProperties: {type: object}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/cim/{class}:
    parameters: [{$ref: "#/components/parameters/class"}]
    get:
      operationId: listInstances
      summary: The instances of a class or of an association
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200": {$ref: "#/components/responses/Instances"}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/cim/{class}/{name}:
    parameters: [{$ref: "#/components/parameters/class"}, {$ref: "#/components/parameters/name"}]
    get:
      operationId: getInstance
      summary: One instance
      responses:
        "200":
          description: The instance
          content: {application/json: {schema: {$ref: "#/components/schemas/Instance"}}}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/cim/{class}/{name}/{association}:
    parameters:
      - $ref: "#/components/parameters/class"
      - $ref: "#/components/parameters/name"
      - {name: association, in: path, required: true, schema: {type: string}}
    get:
      operationId: listAssociates
      summary: The instances at the association's other end
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200": {$ref: "#/components/responses/Instances"}
        default: {$ref: "#/components/responses/Refusal"}
  /cimom:
    post:
      operationId: callCim
      summary: A reading operation in CIM-XML, in the namespace root/cimv2
      security: [{token: []}, {kerberos: []}, {basic: []}]
      requestBody: {required: true, content: {application/xml: {schema: {type: string}}}}
      responses:
        "200":
          description: Its result, or a CIM error
          content: {application/xml: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Refusal"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: From `sublet token`}
    kerberos: {type: http, scheme: negotiate, description: Where web.toml names a keytab}
    basic: {type: http, scheme: basic, description: "Any name, and a token as the password"}

  parameters:
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    cursor: {name: cursor, in: query, schema: {type: string}, description: The last page's `next`}
    host: {name: host, in: path, required: true, schema: {type: string}}
    job: {name: job, in: path, required: true, schema: {type: string}, description: As for qstat}
    class: {name: class, in: path, required: true, schema: {type: string}}
    name:
      {name: name, in: path, required: true, schema: {type: string}, description: Or CollectionID}

  requestBodies:
    Holds:
      content:
        application/json:
          schema: {type: object, properties: {holds: {type: string, pattern: "^[uos]+$", default: u}}}

  responses:
    Refusal:
      description: |
        400 for a bad value, 401 without a valid token, 403 without the right, 404, 405, 409 for
        the wrong state, 413 beyond 1 MB, 429 for too much at once, and 503 to be tried again.
      content:
        application/json:
          schema:
            type: object
            required: [error, code]
            properties:
              error: {type: string, description: The cause and the fix}
              code: {type: integer, description: "TORQUE's number for it, or else 1 or 2"}
    Done:
      description: Done
      content:
        application/json:
          schema:
            type: object
            required: [warnings]
            properties: {warnings: {$ref: "#/components/schemas/Texts"}}
    Instances:
      description: A page
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Page"
            properties: {items: {items: {$ref: "#/components/schemas/Instance"}}}

  schemas:
    Texts: {type: array, items: {type: string}}
    Counts: {type: object, additionalProperties: {type: integer}}
    Attributes:
      type: object
      description: A time is a number, and all else is text
      additionalProperties: {oneOf: [type: string, type: integer]}
    Page:
      type: object
      required: [items, next]
      properties: {items: {type: array, items: {}}, next: {type: string, nullable: true}}
    Me:
      type: object
      additionalProperties: false
      properties:
        name: {type: string}
        operator: {type: boolean}
        read_only: {type: boolean}
        owner_of: {allOf: [$ref: "#/components/schemas/Texts"], description: Owners' queues}
        server: {type: string}
        version: {type: string}
    Holder:
      enum: [idle, owner, guests, jobs, closed, down]
      description: |
        Who has a host's hardware. `jobs` are those in a normal slot. A `closed` host is idle, and
        drained, unhealthy or offline.
    Totals:
      type: object
      required: [hosts, cpus, gpus]
      properties:
        hosts: {allOf: [$ref: "#/components/schemas/Counts"], description: "total, and each Holder"}
        cpus:
          $ref: "#/components/schemas/Counts"
          description: total, owner, guests, jobs, free and unavailable
        gpus: {allOf: [$ref: "#/components/schemas/Counts"], description: "total, busy, free and unavailable"}
    Overview:
      $ref: "#/components/schemas/Totals"
      required: [slots, jobs, scheduling, trouble, owners, map]
      properties:
        slots: {allOf: [$ref: "#/components/schemas/Counts"], description: By slot_state}
        jobs: {allOf: [$ref: "#/components/schemas/Counts"], description: By qstat's letter}
        scheduling: {type: boolean}
        trouble: {type: string, nullable: true, description: Why the server can store nothing}
        owners: {type: object, additionalProperties: {$ref: "#/components/schemas/Totals"}}
        map: {type: string, description: "The first letter of each host's Holder, by name"}
    Host:
      type: object
      additionalProperties: false
      properties:
        name: {type: string}
        holder: {$ref: "#/components/schemas/Holder"}
        owner: {type: string, nullable: true, description: The queue of its high slot}
        owners:
          type: object
          properties:
            users: {$ref: "#/components/schemas/Texts"}
            groups: {$ref: "#/components/schemas/Texts"}
        connected: {type: boolean}
        power:
          type: string
          nullable: true
          enum: ["on", "off", starting, set-aside, null]
          description: Of bare metal and cloud workers
        version: {type: string, nullable: true}
        address: {type: string, nullable: true}
        cpus: {type: integer}
        memory_bytes: {type: integer}
        scratch_bytes: {type: integer}
        scratch_usable_bytes: {type: integer}
        sharing: {enum: [whole, split]}
        cached_images: {$ref: "#/components/schemas/Texts"}
        held_by: {allOf: [$ref: "#/components/schemas/Texts"], description: Slots}
        conditions:
          type: array
          items:
            enum: [down, revoked, "off", starting, set-aside, draining, drained, unhealthy, not-lent,
                   reclaimed]
        illness: {type: string, nullable: true, description: Why its health check fails}
        note: {type: string, nullable: true}
        warnings: {allOf: [$ref: "#/components/schemas/Texts"], description: What it cannot enforce}
        reclaims:
          type: array
          items:
            type: object
            properties:
              user: {type: string}
              by_login: {type: boolean}
              until: {type: integer, nullable: true}
        gpus: {type: array, items: {$ref: "#/components/schemas/Gpu"}}
        slots: {type: array, items: {$ref: "#/components/schemas/Slot"}}
    Gpu:
      type: object
      additionalProperties: false
      properties:
        index: {type: integer}
        uuid: {type: string, nullable: true}
        model: {type: string, nullable: true}
        memory_bytes: {type: integer}
        job: {type: string, nullable: true}
        trouble: {type: string, nullable: true}
    Slot:
      type: object
      additionalProperties: false
      properties:
        name: {type: string}
        host: {type: string}
        driver: {type: string}
        priority: {enum: [low, normal, high]}
        preempt: {type: string, nullable: true}
        queue: {type: string, nullable: true}
        properties: {$ref: "#/components/schemas/Texts"}
        bootable: {type: boolean}
        pool: {type: string}
        image: {type: string, nullable: true}
        image_digest: {type: string, nullable: true}
        state: {type: string, description: Its slot_state}
        note: {type: string, nullable: true}
        jobs:
          type: array
          items:
            type: object
            additionalProperties: false
            properties:
              id: {type: string}
              user: {type: string, description: Empty if you may not see the job}
              state: {type: string}
              cpus: {type: integer}
              memory_bytes: {type: integer}
              image: {type: string, nullable: true}
              own_slot: {type: boolean}
    Reclaim:
      type: object
      additionalProperties: false
      properties:
        serial: {type: integer}
        time_ms: {type: integer}
        owner: {type: string}
        cause: {enum: [job, command, login]}
        job: {type: string, nullable: true}
        user: {type: string, nullable: true}
        hosts: {allOf: [$ref: "#/components/schemas/Texts"], description: The first 16}
        took_ms:
          type: integer
          nullable: true
          description: From the job's placement until its host reported its start
        guest_count: {type: integer}
        guests:
          type: array
          description: The first 16
          items:
            type: object
            properties:
              job: {type: string}
              user: {type: string, nullable: true}
              fate: {enum: [stopped, requeued, ended]}
    Job:
      type: object
      additionalProperties: false
      properties:
        id: {type: string}
        name: {type: string}
        user: {type: string}
        queue: {type: string}
        state: {enum: [Q, H, W, R, S, E, C]}
        nodes: {type: integer}
        cpus: {type: integer}
        memory_bytes: {type: integer, nullable: true}
        time_limit_s: {type: integer, nullable: true, description: "Of CPU time if it has one, like the next"}
        time_used_s: {type: integer, nullable: true}
        exec_host: {type: string, nullable: true}
        comment: {type: string, nullable: true, description: "Why it waits, stands still or has ended"}
        attributes: {$ref: "#/components/schemas/Attributes"}
    Submission:
      type: object
      required: [script]
      properties:
        script: {type: string}
        options:
          $ref: "#/components/schemas/Texts"
          description: |
            qsub's words, as in ["-l", "nodes=2"]. Paths are not looked at, so end one that is a
            directory with a slash.
        directory: {type: string, description: Where qsub would be run; by default your home}
        environment:
          type: object
          additionalProperties: {type: string}
          description: Variables for the job
    Why:
      type: object
      additionalProperties: false
      properties:
        job: {type: string}
        state: {type: string}
        comment: {type: string}
        can_run: {type: boolean}
        flag: {type: string, nullable: true, enum: [never, long, null]}
        parts: {type: array, items: {type: object}, description: The nodes that would do}
        jobs_ahead: {type: integer}
        ahead: {type: array, items: {type: object}}
        score: {type: string}
        reserved_for: {type: integer, nullable: true}
        reserved_nodes: {$ref: "#/components/schemas/Texts"}
        expected_start: {type: integer, nullable: true}
        advice: {type: object, nullable: true}
    Queue:
      type: object
      additionalProperties: false
      properties: {name: {type: string}, attributes: {$ref: "#/components/schemas/Attributes"}}
    Image:
      type: object
      required: [name, state, hosts, bootable_hosts, least_hosts, most_hosts, waiting_jobs]
      properties:
        name: {type: string}
        state: {enum: [ready, unapproved, damaged, failing, disabled]}
        version: {type: string}
        properties: {$ref: "#/components/schemas/Texts"}
        at_least: {type: string, nullable: true}
        at_most: {type: string, nullable: true}
        hosts: {allOf: [$ref: "#/components/schemas/Texts"], description: That run or boot it}
        bootable_hosts: {type: integer}
        least_hosts: {type: integer}
        most_hosts: {type: integer}
        running_jobs: {type: integer}
        waiting_jobs: {type: integer}
    Cluster:
      type: object
      required: [name, job, owner, state, size]
      properties:
        name: {type: string}
        job: {type: string}
        owner: {type: string}
        state: {type: string}
        size: {type: integer}
        comment: {type: string}
        remaining_s: {type: integer, nullable: true}
        network: {type: object}
        nodes: {type: array, items: {type: object}}
    Usage:
      type: object
      additionalProperties: false
      properties:
        by: {enum: [user, group, owner]}
        from: {type: integer}
        until: {type: integer}
        rows:
          type: array
          items:
            type: object
            required: [name, jobs, cpu_hours]
            properties: {name: {type: string}}
            additionalProperties: {type: number, nullable: true}
    Instance:
      type: object
      additionalProperties: false
      properties:
        class: {type: string}
        name: {type: string, nullable: true, description: Null for an association}
        properties: {type: object}
    JobEvent:
      type: object
      additionalProperties: false
      properties:
        time_ms: {type: integer}
        id: {type: string}
        event: {enum: [queued, started, preempted, resumed, requeued, deleted, ended, flagged]}
        name: {type: string}
        user: {type: string}
        queue: {type: string}
        detail: {type: string, nullable: true}
    SlotEvent:
      type: object
      additionalProperties: false
      properties:
        time_ms: {type: integer}
        name: {type: string}
        host: {type: string}
        before: {type: string}
        state: {type: string}
