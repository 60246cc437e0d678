apiVersion: v2
name: postgres
description: A small PostgreSQL server with a disk and a load balancer. The docs show plans for it.
version: 1.0.0
