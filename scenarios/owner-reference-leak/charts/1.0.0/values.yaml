# Whether the controller makes its namespace the owner of its webhook configuration.
own: true
