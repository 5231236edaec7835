terraform {
  required_providers {
    google = { source = "registry.terraform.io/hashicorp/google" }
  }
}

variable "endpoint" { type = string }
variable "access_token" { type = string }

provider "google" {
  project                   = "demo-project"
  access_token              = var.access_token
  container_custom_endpoint = "${var.endpoint}/"
  compute_custom_endpoint   = "${var.endpoint}/compute/v1/"
}

resource "google_container_node_pool" "pool" {
  name           = "tofu"
  cluster        = "demo"
  location       = "us-central1"
  node_locations = ["us-central1-a", "us-central1-c"]
  node_count     = 2

  node_config {
    machine_type    = "e2-standard-4"
    disk_size_gb    = 80
    spot            = true
    labels          = { team = "ml" }
    resource_labels = { cost-center = "4711" }

    taint {
      key    = "dedicated"
      value  = "ml"
      effect = "NO_SCHEDULE"
    }
  }
}
