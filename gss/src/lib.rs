//! The system's GSSAPI library, loaded at run time, so that a build needs no Kerberos headers.
