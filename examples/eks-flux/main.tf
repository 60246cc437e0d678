# An EKS cluster that Flux manages. `destroy` empties it before it deletes the nodes, IAM roles and network.

terraform {
  required_providers {
    aws    = { source = "hashicorp/aws", version = "~> 6.0" }
    flux   = { source = "fluxcd/flux", version = "~> 1.6" }
    unwind = { source = "local/unwind/unwind" }
  }
}

variable "name" {
  type    = string
  default = "unwind-example"
}

variable "git_url" {
  type        = string
  description = "The HTTPS URL of the repository that Flux syncs."
}

variable "git_token" {
  type      = string
  sensitive = true
}

variable "deletion_protection" {
  type        = bool
  default     = true
  description = "Apply with false before you destroy."
}

data "aws_availability_zones" "here" {
  state = "available"
}

module "network" {
  source  = "terraform-aws-modules/vpc/aws"
  version = "~> 6.0"

  name               = var.name
  cidr               = "10.40.0.0/16"
  azs                = slice(data.aws_availability_zones.here.names, 0, 2)
  private_subnets    = ["10.40.0.0/20", "10.40.16.0/20"]
  public_subnets     = ["10.40.128.0/24", "10.40.129.0/24"]
  enable_nat_gateway = true
  single_nat_gateway = true
  public_subnet_tags = { "kubernetes.io/role/elb" = 1 }
}

module "cluster" {
  source  = "terraform-aws-modules/eks/aws"
  version = "~> 21.0"

  name                                     = var.name
  kubernetes_version                       = "1.34"
  vpc_id                                   = module.network.vpc_id
  subnet_ids                               = module.network.private_subnets
  endpoint_public_access                   = true
  enable_cluster_creator_admin_permissions = true
  eks_managed_node_groups                  = { main = { instance_types = ["m6i.large"], desired_size = 2 } }

  addons = {
    coredns                = {}
    kube-proxy             = {}
    vpc-cni                = { before_compute = true }
    eks-pod-identity-agent = { before_compute = true }
  }
}

# The permissions of a load balancer controller that Flux installs.
module "load_balancer_identity" {
  source  = "terraform-aws-modules/eks-pod-identity/aws"
  version = "~> 2.0"

  name                            = "${var.name}-load-balancer"
  attach_aws_lb_controller_policy = true
  associations = {
    main = { cluster_name = module.cluster.cluster_name, namespace = "kube-system", service_account = "aws-load-balancer-controller" }
  }
}

locals {
  authority = base64decode(module.cluster.cluster_certificate_authority_data)
  # A token from a data source would expire during a long teardown. A plugin can get a new one.
  login = ["eks", "get-token", "--cluster-name", module.cluster.cluster_name]
}

provider "flux" {
  kubernetes = {
    host                   = module.cluster.cluster_endpoint
    cluster_ca_certificate = local.authority
    exec                   = { api_version = "client.authentication.k8s.io/v1beta1", command = "aws", args = local.login }
  }
  git = { url = var.git_url, http = { username = "git", password = var.git_token } }
}

provider "unwind" {
  host                   = module.cluster.cluster_endpoint
  cluster_ca_certificate = local.authority

  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "aws"
    args        = local.login
  }
}

resource "flux_bootstrap_git" "main" {
  path       = "clusters/${var.name}"
  depends_on = [module.cluster]
}

resource "unwind_teardown" "cluster" {
  targets = ["cluster:"]
  timeout = "30m"

  deletion_protection = var.deletion_protection

  # Destroy runs in reverse, so all of these still exist during the teardown. Name whole modules, because a controller
  # needs its nodes, its IAM role, the NAT gateway and the routes to AWS. The cluster refers to none of those.
  depends_on = [flux_bootstrap_git.main, module.cluster, module.load_balancer_identity, module.network]

  # A plan that replaces the cluster then fails, until this resource has been destroyed and has emptied it.
  lifecycle {
    replace_triggered_by = [terraform_data.cluster]
  }
}

resource "terraform_data" "cluster" {
  triggers_replace = module.cluster.cluster_endpoint
}
