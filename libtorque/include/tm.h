/* TORQUE's task interface, for a process inside a job. A node is a line of $PBS_NODEFILE, counted
 * from 0. A call's results are valid once tm_poll has reported its event. For one thread. */
#ifndef TM_H
#define TM_H

#ifdef __cplusplus
extern "C" {
#endif

typedef int tm_node_id;
typedef int tm_event_t;
typedef unsigned int tm_task_id;

#define TM_NULL_EVENT 0
#define TM_NULL_TASK 0
#define TM_ERROR_EVENT (-1)
#define TM_ERROR_NODE (-1)

#define TM_SUCCESS 0
#define TM_ESYSTEM 17000
#define TM_ENOEVENT 17001
#define TM_ENOTCONNECTED 17002
#define TM_EUNKNOWNCMD 17003
#define TM_ENOTIMPLEMENTED 17004
#define TM_EBADENVIRONMENT 17005
#define TM_ENOTFOUND 17006
#define TM_BADINIT 17007
#define TM_EPERM 17008

struct tm_roots {
  tm_task_id tm_me;
  tm_task_id tm_parent;
  int tm_nnodes;
  int tm_ntasks;
  int tm_taskpoolid;
  tm_task_id* tm_tasklist;
};

int tm_init(void* unused, struct tm_roots* roots);
/* The caller frees the list. */
int tm_nodeinfo(tm_node_id** nodes, int* count);
/* With a null `envp`, the task gets the caller's environment. */
int tm_spawn(int argc, char** argv, char** envp, tm_node_id where, tm_task_id* task,
             tm_event_t* event);
int tm_poll(tm_event_t only, tm_event_t* event, int wait, int* error);
/* These two are for a task that the caller has spawned. */
int tm_obit(tm_task_id task, int* status, tm_event_t* event);
int tm_kill(tm_task_id task, int signal, tm_event_t* event);
int tm_rescinfo(tm_node_id node, char* text, int length, tm_event_t* event);
/* The tasks keep running. */
int tm_finalize(void);

#ifdef __cplusplus
}
#endif

#endif
