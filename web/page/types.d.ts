// What the page reads of the answers in openapi.yaml.

type Counts = Record<string, number>;
interface Page<Item> { items: Item[]; next: string | null; total: number }

interface Me { name: string; operator: boolean; read_only: boolean; owner_of: string[]; server: string }

interface Totals { hosts: Counts; cpus: Counts; gpus: Counts }
interface Overview extends Totals {
  jobs: Counts;
  owners: Record<string, Totals>;
  scheduling: boolean;
  trouble: string | null;
  map: string;
}

interface Slot {
  name: string;
  driver: string;
  priority: string;
  queue: string | null;
  image: string | null;
  state: string;
  note: string | null;
  properties: string[];
  jobs: { id: string; user: string; state: string; cpus: number }[];
}

interface Gpu { index: number; model: string | null; memory_bytes: number; job: string | null; trouble: string | null }

interface Host {
  name: string;
  holder: string;
  owner: string | null;
  connected: boolean;
  version: string | null;
  address: string | null;
  cpus: number;
  memory_bytes: number;
  sharing: string;
  gpus: Gpu[];
  conditions: string[];
  warnings: string[];
  note: string | null;
  illness: string | null;
  reclaims: { user: string; by_login: boolean }[];
  slots: Slot[];
}

interface Job {
  id: string;
  name: string;
  user: string;
  queue: string;
  state: string;
  nodes: number;
  cpus: number;
  memory_bytes: number | null;
  time_limit_s: number | null;
  time_used_s: number | null;
  exec_host: string | null;
  comment: string | null;
  attributes: Record<string, string | number>;
}

interface Why {
  comment: string;
  can_run: boolean;
  jobs_ahead: number;
  score: string;
  expected_start: number | null;
  reserved_nodes: string[];
  advice: { change: string; expected_start: number } | null;
  parts: { nodes: number; suitable_nodes: number; requirements: { requirement: string; rules_out: number }[] }[];
}

interface Reclaim {
  serial: number;
  time_ms: number;
  owner: string;
  cause: string;
  job: string | null;
  user: string | null;
  hosts: string[];
  took_ms: number | null;
  guest_count: number;
  guests: { job: string; fate: string }[];
}

interface SystemImage {
  name: string;
  state: string;
  trouble: string | null;
  system: string;
  at_least: string | null;
  at_most: string | null;
  bootable_hosts: number;
  least_hosts: number;
  most_hosts: number;
  hosts: string[];
  booting_hosts: number;
  running_jobs: number;
  waiting_jobs: number;
}

interface VirtualCluster {
  name: string;
  job: string;
  owner: string;
  state: string;
  size: number;
  comment: string;
  remaining_s: number | null;
  network?: { transport: string; id: number; subnet: string };
  nodes?: { name: string; state: string; address: string; host: string; image: string; jobs: string[] }[];
}

interface OwnersUsage { name: string; own_cpu_hours: number; lent_cpu_hours: number; borrowed_cpu_hours: number }

// What a view is asked for: the address after the '#'.
interface Place { me: Me; section: string; name: string; query: URLSearchParams }
