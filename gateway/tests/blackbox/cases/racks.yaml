apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: racks.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: racks, kind: Rack}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.height, statusReplicasPath: .status.height}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, properties: {height: {type: integer}}}
            spec:
              type: object
              default: {}
              properties:
                height: {type: integer, default: 42}
                lit: {type: boolean, default: false}
                note: {type: string, nullable: true, default: none}
                port: {x-kubernetes-int-or-string: true}
                extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
                sizes: {type: object, additionalProperties: {type: integer, default: 1}}
                names: {type: object, additionalProperties: {type: string}}
                target: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                template:
                  type: object
                  x-kubernetes-embedded-resource: true
                  properties: {data: {type: object, additionalProperties: {type: string}}}
                shelves:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [aisle, level]
                  items:
                    type: object
                    required: [aisle]
                    properties:
                      aisle: {type: string}
                      level: {type: integer, default: 0}
                      owner: {type: string}
