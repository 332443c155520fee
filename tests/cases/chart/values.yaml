replicas: 3
password: first-secret
image: app.invalid/app:1
cpu: "0.5"
uploads: true
