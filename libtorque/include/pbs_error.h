/* The values of pbs_errno. They are TORQUE's, and the commands exit with them modulo 256. */
#ifndef PBS_ERROR_H
#define PBS_ERROR_H

#define PBSE_NONE 0
#define PBSE_UNKJOBID 15001
#define PBSE_NOATTR 15002
#define PBSE_IVALREQ 15004
#define PBSE_PERM 15007
#define PBSE_SYSTEM 15012
#define PBSE_BADATVAL 15016
#define PBSE_BADSTATE 15018
#define PBSE_UNKQUE 15020
#define PBSE_NOSERVER 15036
#define PBSE_EXCQRESC 15038
#define PBSE_UNKNODE 15064

#ifdef __cplusplus
extern "C" {
#endif

/* Each pbs_ call sets it, to 0 if it succeeds. */
extern int pbs_errno;
char* pbs_strerror(int error);

#ifdef __cplusplus
}
#endif

#endif
