terraform {
  required_providers {
    oci = { source = "registry.terraform.io/hashicorp/oci" }
  }
}

variable "private_key" { type = string }

# The provider has no endpoint setting. It reads CLIENT_HOST_OVERRIDES.
provider "oci" {
  region               = "us-phoenix-1"
  tenancy_ocid         = "ocid1.tenancy.oc1..emulatedtenancy"
  user_ocid            = "ocid1.user.oc1..emulateduser"
  fingerprint          = "00:11:22:33:44:55:66:77:88:99:aa:bb:cc:dd:ee:ff"
  private_key          = var.private_key
  disable_auto_retries = true
}

locals {
  cluster     = "ocid1.cluster.oc1.phx.emulatedmain"
  compartment = "ocid1.compartment.oc1..emulatedcompartment"
  image       = "Oracle-Linux-8.10-2025.11.20-0-OKE-1.34.1-1345"
}

data "oci_containerengine_node_pool_option" "cluster" {
  node_pool_option_id = local.cluster
  compartment_id      = local.compartment
}

resource "oci_containerengine_node_pool" "pool" {
  name               = "tofu"
  cluster_id         = local.cluster
  compartment_id     = local.compartment
  kubernetes_version = "v1.34.1"
  node_shape         = "VM.Standard.E4.Flex"
  freeform_tags      = { cost-center = "4711" }

  node_shape_config {
    ocpus         = 2
    memory_in_gbs = 24
  }

  node_source_details {
    source_type             = "IMAGE"
    image_id                = one([for s in data.oci_containerengine_node_pool_option.cluster.sources : s.image_id if s.source_name == local.image])
    boot_volume_size_in_gbs = 80
  }

  initial_node_labels {
    key   = "team"
    value = "ml"
  }

  node_config_details {
    size          = 3
    freeform_tags = { cost-center = "4711" }

    dynamic "placement_configs" {
      for_each = ["Uocm:PHX-AD-1", "Uocm:PHX-AD-3"]
      content {
        availability_domain = placement_configs.value
        subnet_id           = "ocid1.subnet.oc1.phx.emulatedworkers"
      }
    }
  }
}
