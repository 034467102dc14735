/* TORQUE's calls to the batch server. A connection is for one thread at a time. */
#ifndef PBS_IFL_H
#define PBS_IFL_H

#include "pbs_error.h"

#ifdef __cplusplus
extern "C" {
#endif

enum batch_op { SET, UNSET, INCR, DECR, EQ, NE, GE, GT, LE, LT, DFLT };

/* The names are those of `qstat -f`: Resource_List.mem has the resource "mem". */
struct attrl {
  struct attrl* next;
  char* name;
  char* resource;
  char* value;
  enum batch_op op;
};

struct attropl {
  struct attropl* next;
  char* name;
  char* resource;
  char* value;
  enum batch_op op;
};

struct batch_status {
  struct batch_status* next;
  char* name;
  struct attrl* attribs;
  char* text;
};

/* The server of the latest connection. */
extern char* pbs_server;

/* The cluster is found as the commands find it, and the name must be its server's or empty.
 * Returns a positive number, or minus the error. */
int pbs_connect(const char* server);
int pbs_disconnect(int connection);
char* pbs_default(void);
/* Why the connection's latest call has failed, or null. The caller frees it. */
char* pbs_geterrmsg(int connection);

/* An empty id is all, and no `wanted` is every attribute. Null is none, or with pbs_errno a
 * failure. An array comes as its tasks, unless `extend` is "summarize_arrays". */
struct batch_status* pbs_statjob(int connection, const char* id, const struct attrl* wanted,
                                 const char* extend);
struct batch_status* pbs_selstat(int connection, const struct attropl* criteria,
                                 const char* extend);
struct batch_status* pbs_statnode(int connection, const char* id, const struct attrl* wanted,
                                  const char* extend);
struct batch_status* pbs_statque(int connection, const char* id, const struct attrl* wanted,
                                 const char* extend);
struct batch_status* pbs_statserver(int connection, const struct attrl* wanted, const char* extend);
void pbs_statfree(struct batch_status* statuses);

/* These return the error. */
int pbs_holdjob(int connection, const char* id, const char* holds, const char* extend);
int pbs_rlsjob(int connection, const char* id, const char* holds, const char* extend);
int pbs_deljob(int connection, const char* id, const char* extend);

/* Reads no directives. Returns the job's id, which the caller frees, or null. */
char* pbs_submit(int connection, const struct attropl* attributes, const char* script,
                 const char* destination, const char* extend);

#ifdef __cplusplus
}
#endif

#endif
